"""Real supervised tables for the benchmark. `fetch_tables.py` builds their files."""

import random
from dataclasses import dataclass
from typing import Literal

SPLIT_SEED = 0
N_TUNING = 14


@dataclass(frozen=True)
class TableSpec:
    """How the benchmark uses one table, and where the table comes from."""

    label: str
    n_components: int  # 4 for up to 13 feature columns, and otherwise 8
    task: Literal["classes", "measurement"]
    leave_out: tuple[str, ...] = ()  # columns of the file that are not features
    log_label: bool = False  # the label is positive and skewed, so its logarithm is predicted
    credit: str = ""
    source: str = ""  # the R package and its data set, as "package/name"


#: tables as users would bring them, in the folder "tables" of the benchmarks' data
TABLES: dict[str, TableSpec] = {
    "adult": TableSpec("income", 8, "classes", credit="UCI; R. Kohavi and B. Becker"),
    "titanic": TableSpec(
        "survived",
        4,
        "classes",
        ("name", "ticket", "boat", "body"),
        credit="Vanderbilt Biostatistics",
    ),
    "credit": TableSpec("Status", 4, "classes", credit="L. Belanche"),
    "hpc": TableSpec("class", 4, "classes", credit="M. Kuhn and K. Johnson"),
    "cells": TableSpec("class", 8, "classes", ("case",), credit="A. Hill and others"),
    "diamonds": TableSpec("price", 4, "measurement", log_label=True, credit="ggplot2"),
    "ames": TableSpec("Sale_Price", 8, "measurement", log_label=True, credit="D. De Cock"),
    "meats": TableSpec("fat", 8, "measurement", ("water", "protein"), credit="Tecator"),
    "loans": TableSpec("loan_status", 8, "classes", credit="Lending Club, by way of OpenIntro"),
    "epistasis": TableSpec("class", 4, "classes", credit="R. Urbanowicz and R. Olson"),
    "epistasis_missing": TableSpec("Class", 4, "classes", credit="R. Urbanowicz and R. Olson"),
}
MORE_TABLES: dict[str, TableSpec] = {
    "medicare": TableSpec(
        "insurance",
        8,
        "classes",
        credit="National Medical Expenditure Survey; P. Deb and P. Trivedi",
        source="AER/NMES1988",
    ),
    "juice": TableSpec(
        "Purchase", 8, "classes", credit="R. Stine, D. Foster and R. Waterman", source="ISLR/OJ"
    ),
    "email": TableSpec("spam", 8, "classes", credit="OpenIntro", source="openintro/email"),
    "insurance": TableSpec("whi", 4, "classes", credit="C. Olson", source="Ecdat/HI"),
    "colleges": TableSpec(
        "Private",
        8,
        "classes",
        credit="StatLib; the ASA's 1995 Data Analysis Exposition",
        source="ISLR/College",
    ),
    "prenatal": TableSpec(
        "prenat", 4, "classes", credit="G. Rodríguez and N. Goldman", source="mlmRev/guPrenat"
    ),
    "light_chains": TableSpec(
        "death", 4, "classes", credit="A. Dispenzieri and T. Therneau", source="survival/flchain"
    ),
    "personality": TableSpec(
        "age",
        8,
        "measurement",
        log_label=True,
        credit="The SAPA project; W. Revelle and others",
        source="psych/bfi",
    ),
    "british_votes": TableSpec(
        "vote", 4, "classes", credit="British Election Panel Study", source="carData/BEPS"
    ),
    "chile_votes": TableSpec("vote", 4, "classes", credit="FLACSO/Chile", source="carData/Chile"),
    "storms": TableSpec(
        "status", 4, "classes", credit="NOAA's Atlantic hurricane database", source="dplyr/storms"
    ),
    "rodents": TableSpec(
        "species_id",
        4,
        "classes",
        credit="Portal Project Teaching Database",
        source="ratdat/complete",
    ),
    "pitches": TableSpec(
        "PitchType", 8, "classes", credit="MLB GameDay", source="Stat2Data/Kershaw"
    ),
    "leaves": TableSpec(
        "species",
        8,
        "classes",
        credit="J. Lakshika and T. Talagala",
        source="modeldata/leaf_id_flavia",
    ),
    "bird_strikes": TableSpec(
        "phase_of_flt",
        8,
        "classes",
        credit="FAA Wildlife Strike Database",
        source="openintro/birds",
    ),
    "crashes": TableSpec(
        "injSeverity", 4, "classes", credit="NHTSA; M. Meyer and T. Finney", source="DAAG/nassCDS"
    ),
    "hotels": TableSpec(
        "avg_price_per_room",
        8,
        "measurement",
        log_label=True,
        credit="N. Antonio, A. de Almeida and L. Nunes",
        source="modeldata/hotel_rates",
    ),
    "concrete": TableSpec(
        "compressive_strength", 4, "measurement", credit="I. Yeh", source="modeldata/concrete"
    ),
    "salaries": TableSpec(
        "Salary",
        8,
        "measurement",
        credit="Stack Overflow's developer survey; J. Silge",
        source="modeldata/stackoverflow",
    ),
    "check_times": TableSpec(
        "check_time",
        8,
        "measurement",
        log_label=True,
        credit="CRAN",
        source="modeldata/check_times",
    ),
    "ridership": TableSpec(
        "ridership", 8, "measurement", credit="M. Kuhn and K. Johnson", source="modeldata/Chicago"
    ),
    "computers": TableSpec(
        "price",
        4,
        "measurement",
        log_label=True,
        credit="T. Stengos and E. Zacharias",
        source="Ecdat/Computers",
    ),
    "wages": TableSpec(
        "wage",
        4,
        "measurement",
        log_label=True,
        credit="Current Population Survey; S. Miller",
        source="ISLR/Wage",
    ),
    "houses": TableSpec(
        "price",
        8,
        "measurement",
        log_label=True,
        credit="C. Corvetti",
        source="mosaicData/SaratogaHouses",
    ),
}

# Defaults may be tuned on the first group. The second is run only once they are fixed.
_shuffled = sorted(MORE_TABLES)
random.Random(SPLIT_SEED).shuffle(_shuffled)
TUNING = tuple(sorted(_shuffled[:N_TUNING]))
UNTOUCHED = tuple(sorted(_shuffled[N_TUNING:]))
