import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def lazy_device():
    """A second device that needs no GPU. It computes real values and refuses CPU operands."""
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    return "lazy"


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and return (exit code, stdout, stderr)."""
    from neurolcs.cli.app import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
