import ast

from outlierbench.lanes.cache import LAYERS, PACKAGE

ORDER = [*LAYERS, "recordings", "report", "result", "file_results", "api", "cli", "__init__", "__main__"]


def test_each_folder_imports_only_from_those_before_it():
    """The compile cache relies on it: a kernel's key covers its own folder and the earlier ones."""

    def level(name):
        return ORDER.index(name) if name in ORDER else -1

    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("outlierbench."):
                assert level(node.module.split(".")[1]) <= level(own), f"{path} imports {node.module}"
