"""Ops on images: resampling, colour, boxes and file formats. They load on use."""
