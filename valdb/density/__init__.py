"""The fit of a model to its cryo-EM map or X-ray reflections."""
