"""Sessions, variables and functions."""

from headrace._src.frontend import eager_products as eager_products
