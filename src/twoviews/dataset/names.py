"""What a column's name says of it: that it holds ids, dates, totals or a covariate."""

import re

_ID = re.compile(
    r"unnamed \d+|index|(.* )?id|(.* |run|injection)?order"
    r"|(sample|subject|patient|donor|animal|batch|plate|well|run|rep|replicate|row|seq|sequence|inj|injection)"
    r" ?(id|no|nr|num|number|index)?"
)
_DATE = re.compile(r"(.* )?(date|datetime|timestamp)( .*)?")
_TOTAL = re.compile(r"(grand |row )?total|sum")
_TIME_UNITS = r"years?|yrs?|months?|weeks?|days?"
_COVARIATE = re.compile(
    # One of these words alone, or with its unit. With more, it may name a substance: sex hormone-binding globulin.
    r"(age|bmi|sex|gender|(body ?)?(weight|height)|(waist|hip)( circumference)?|smoker|smoking( status)?|dose|year|week"
    r"|day|visit|time ?point|group|class|dilution( factor)?|(sample|injection|inj|tissue) (volume|weight|mass|amount))"
    rf"( (in )?({_TIME_UNITS}|[kmµu]?g|c?m|[mµu]l|kg m2|code))?"
    # No substance has an age, or is measured in years.
    r"|(age|bmi)( [a-z]+)+|([a-z]+ )+(age|bmi)"
    r"|.* (years|yrs|months|weeks|days)"
    r"|(systolic|diastolic)( .*)?"
)


def words(name: str) -> str:
    """In lower case, with one space between words: `age at diagnosis` for AgeAtDiagnosis and for age_at.diagnosis."""
    parted = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", parted).strip().lower()


def is_id(name: str) -> bool:
    return _ID.fullmatch(words(name)) is not None


def is_date(name: str) -> bool:
    return _DATE.fullmatch(words(name)) is not None


def is_total(name: str) -> bool:
    return _TOTAL.fullmatch(words(name)) is not None


def is_covariate(name: str) -> bool:
    return _COVARIATE.fullmatch(words(name)) is not None
