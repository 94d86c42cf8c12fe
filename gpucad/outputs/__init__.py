"""What a run writes: tables, masks and DICOM objects."""
