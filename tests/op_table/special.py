import numpy as np

from tests.op_table.row import Row, draw, positive

DOUBLE = ("float64",)


def hosted(name, *inputs, module="math", dtypes=DOUBLE, tolerance=100, **options):
    def build(tf, *tensors):
        return getattr(tf.math.special if module == "special" else tf.math, name)(*tensors)

    return Row(name, build, inputs, dtypes, native=False, tolerance=tolerance, **options)


WIDE = draw(12, low=-40, high=40)
WIDE_POSITIVE = draw(12, low=0.1, high=35)

ROWS = [
    *(
        hosted(
            name,
            draw(4, 1, low=0.2, high=12),
            draw(5, low=0.1, high=15),
            dtypes=("float64", "float32"),
            gradient_order=1,
        )
        for name in ("igamma", "igammac")
    ),
    hosted("betainc", np.float64([0.5, 3, 40]), np.float64(2.5), draw(3, low=0.1, high=0.9)),
    hosted("zeta", np.float64([[1.5], [4]]), positive(3)),
    hosted("lbeta", positive(2, 3)),
    hosted("erfinv", draw(9, low=-0.95, high=0.95), dtypes=("float64", "float32")),
    hosted("erfcinv", draw(9, low=0.05, high=1.95)),
    hosted("ndtri", draw(9, low=0.02, high=0.98)),
    *(hosted(f"bessel_{kind}", draw(6), module="special") for kind in ("i0", "i1")),
    *(hosted(f"bessel_{kind}", WIDE, module="special") for kind in ("i0e", "i1e", "j0", "j1")),
    *(
        hosted(f"bessel_{kind}", WIDE_POSITIVE, module="special")
        for kind in ("k0", "k1", "k0e", "k1e", "y0", "y1")
    ),
    *(
        hosted(name, draw(12, low=-9, high=9), module="special")
        for name in ("dawsn", "fresnel_cos", "fresnel_sin")
    ),
    hosted("expint", positive(6), module="special"),
    hosted("spence", positive(9), module="special"),
    hosted("nextafter", draw(2, 3), draw(3), tolerance=1),
    Row(
        "cumulative_logsumexp",
        lambda tf, x: [
            tf.math.cumulative_logsumexp(x, 1),
            tf.math.cumulative_logsumexp(x, 0, exclusive=True, reverse=True)[:-1],
        ],
        (draw(3, 4),),
        DOUBLE,
        native=False,
    ),
    Row("polyval", lambda tf, a, x: tf.math.polyval([a, 2 * a, -a], x), (draw(), draw(3)), DOUBLE),
]
