"""Outlining a lesion: the pipeline's steps, parameters and prompts."""
