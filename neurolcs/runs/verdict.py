"""What the summary and the report say about a model's codes, in the same words."""

from neurolcs.estimators.neural.assessment import CodeScores
from neurolcs.estimators.neural.ycsae import YCSAE

JUST_PCA = "transform is just PCA, because no better layout was found for this table"


def is_just_pca(model: YCSAE) -> bool:
    return model.layout_ == "pca"


def spelled_scores(scores: CodeScores) -> str:
    """As in "accuracy 81.2%, PCA's 74.0%, always guessing the commonest label 61.5%"."""
    is_accuracy = scores["metric"] == "accuracy"
    form, guess = (".1%", "the commonest label") if is_accuracy else ("z.3f", "the mean")
    return (
        f"{scores['metric']} {scores['codes']:{form}}, PCA's {scores['pca']:{form}}, "
        f"always guessing {guess} {scores['guess']:{form}}"
    )
