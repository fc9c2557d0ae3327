"""Sessions, variables and functions."""

from headrace._src.frontend import eager_plans as eager_plans
