"""Sessions, variables and functions."""

from headrace._src.frontend import eager_gpu as eager_gpu, eager_plans as eager_plans
