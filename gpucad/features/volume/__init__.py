"""Recipe `volume`: a row a lesion, measured on cubic voxels."""
