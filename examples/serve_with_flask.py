"""Serve the latest version of a SavedModel from a Flask app, by calling the manager directly.

New versions that appear in the folder go live by themselves, and no request fails meanwhile.

    python examples/serve_with_flask.py /models/half_plus_two
    curl localhost:5000/predict -H "Content-Type: application/json" -d '{"x": [[1.0], [2.0]]}'
"""

import sys

import flask
import numpy as np

from headrace import errors, serving

HTTP_CODES = {errors.INVALID_ARGUMENT: 400, errors.NOT_FOUND: 503}


def as_json(array):
    if array.dtype != object:
        return array.tolist()
    return np.vectorize(lambda text: text.decode(errors="replace"), [object])(array).tolist()


def make_app(manager):
    app = flask.Flask(__name__)

    @app.post("/predict")
    def predict():
        inputs = flask.request.get_json()
        if not isinstance(inputs, dict):
            return {"error": "Send an object with the model's inputs."}, 400
        with manager.handle("model") as handle:  # This version stays loaded for the block.
            outputs = handle.servable.predict(inputs)
        return {"version": handle.version, "outputs": {k: as_json(x) for k, x in outputs.items()}}

    @app.errorhandler(errors.OpError)
    def refuse(error):
        return {"error": error.message}, HTTP_CODES.get(error.error_code, 500)

    return app


def watch(base_path):
    manager = serving.Manager()
    folder = serving.ModelFolder(base_path, serving.SavedModelLoader)
    manager.add_source(serving.FileSystemSource({"model": folder}))
    return manager


if __name__ == "__main__":
    with watch(sys.argv[1]) as manager:
        make_app(manager).run()
