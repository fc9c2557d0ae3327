"""The TensorFlow.js target: a graph model. See docs/tfjs.md."""
