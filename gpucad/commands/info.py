"""``gpucad info``: what a model is, or what this installation can do."""

from gpucad.archive.formats import FORMATS
from gpucad.backend import gpu_count
from gpucad.classifier.description import describe, listed
from gpucad.classifier.model import SHIPPED, Model, load_model
from gpucad.classifier.svm import svm_library
from gpucad.commands.run import AnyPath, versions
from gpucad.commands.summary import counted
from gpucad.errors import BackendError
from gpucad.features.recipes import DEFINITIONS_VERSION, RECIPES, feature_names


def info(model: Model | AnyPath | None = None) -> str:
    """Describe a model, given as itself, its file or a shipped one's name; or the installation."""
    if model is not None:
        return describe(model if isinstance(model, Model) else load_model(model))
    libraries = versions()
    recipes = (f"{name} ({len(feature_names(name))} features)" for name in RECIPES)
    facts = {
        "gpucad": f"{libraries.pop('gpucad')}, feature definitions version {DEFINITIONS_VERSION}",
        "Backend": _backend(),
        "Recipes": ", ".join(recipes),
        "Models": ", ".join(sorted(path.stem for path in SHIPPED.glob("*.json"))) or "none",
        "Formats": ", ".join(sorted({known.name for known in FORMATS} - {"kretz"})),
        "Versions": ", ".join(f"{name} {version}" for name, version in libraries.items()),
    }
    return listed(facts)


def _backend() -> str:
    try:
        gpus = gpu_count()
    except BackendError as error:
        return str(error)
    where = f"cuda, on {counted(gpus, 'GPU')}" if gpus else "cpu, as there is no GPU or no CuPy"
    return f"{where}; SVMs by {svm_library('auto')}"
