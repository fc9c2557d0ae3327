"""Connectionist temporal classification: labelling a sequence of frames with fewer labels."""
