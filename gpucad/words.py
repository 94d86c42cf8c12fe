"""The closed vocabularies that commands, tables and models share."""

from typing import Literal, TypeAlias

BackendName: TypeAlias = Literal["auto", "cpu", "cuda"]
Label: TypeAlias = Literal["benign", "malignant"]
Recipe: TypeAlias = Literal["ovarian", "breast", "full"]
Region: TypeAlias = Literal["mask", "box", "auto", "field"]
SvmKernel: TypeAlias = Literal["linear", "poly", "rbf", "sigmoid"]
