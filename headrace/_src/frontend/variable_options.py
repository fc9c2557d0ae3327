"""How a variable asks to be treated when it has a copy on each of several devices."""

import enum


class VariableSynchronization(enum.Enum):
    """When a distributed variable's copies are brought into step."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the updates to a distributed variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3
