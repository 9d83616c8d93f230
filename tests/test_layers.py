"""Imports run one way, wherever in a file they stand, and each layer keeps to its own work."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from helpers import ROOT, identify_person_id

from refresher.aging.methods import METHODS
from refresher.enrollment import activation

# Each package's directory, and the packages that it may import.
PACKAGES = {
    "engines/refresher_engines": set(),
    "refresher": {"refresher_engines"},
    "trainer/refresher_trainer": {"refresher", "refresher_engines", "torch"},
    "migrations": {"refresher"},
}
ALLOWED_IMPORTS = {Path(directory).name: allowed for directory, allowed in PACKAGES.items()}
# Inside `refresher`, from the top down.
LAYERS = [
    {"__init__", "__main__", "public_api", "cli", "service", "evaluation"},
    {"gallery"},
    {"maintenance", "integration"},
    {"refresh", "runs", "enrollment", "recognition"},
    {"job_context", "matching"},
    {"store"},
    {"model_loader", "aging", "vision"},
    {
        "parsing",
        "settings",
        "reports",
        "errors",
        "files",
        "batch_processing",
        "timeouts",
        "dask_executor",
    },
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
# These write SQL for the host's tables, not for ours.
HOST_SQL = {
    "refresher.integration.database",
    "refresher.integration.source_query",
    "refresher.integration.vector_table",
}
TREES = {
    ".".join(path.relative_to((ROOT / package).parent).with_suffix("").parts): ast.parse(
        path.read_text()
    )
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
OURS = [module for module in TREES if module.startswith("refresher.")]


def nodes(module, kind):
    return [node for node in ast.walk(TREES[module]) if isinstance(node, kind)]


def imports(module):
    def resolved(*candidates):
        known = (
            each for name in candidates for each in (name, f"{name}.__init__") if each in TREES
        )
        return next(known, candidates[-1])

    found = {resolved(alias.name) for node in nodes(module, ast.Import) for alias in node.names}
    for node in nodes(module, ast.ImportFrom):
        assert not node.level, f"{module} has a relative import"
        found |= {resolved(f"{node.module}.{alias.name}", node.module) for alias in node.names}
    return found


def part(module):
    return module.split(".")[1]


IMPORTS = {module: imports(module) for module in TREES}


def test_the_packages_import_one_way():
    for module, imported in IMPORTS.items():
        package = module.split(".")[0]
        watched = {name.split(".")[0] for name in imported} & {*ALLOWED_IMPORTS, "torch"}
        assert watched <= {package, *ALLOWED_IMPORTS[package]}, module


def test_no_layer_imports_from_above():
    assert {part(module) for module in OURS} == DEPTH.keys()
    upward = [
        (module, imported)
        for module in OURS
        for imported in IMPORTS[module].intersection(OURS)
        if DEPTH[part(imported)] < DEPTH[part(module)]
    ]
    assert upward == []


def test_there_is_no_cycle_between_modules_or_between_the_parts_of_a_layer():
    parts = {name: set() for name in DEPTH}
    for module in OURS:
        parts[part(module)] |= set(map(part, IMPORTS[module].intersection(OURS))) - {part(module)}
    for graph in ({module: IMPORTS[module] for module in OURS}, parts):
        assert set(TopologicalSorter(graph).static_order()) >= graph.keys()  # A cycle raises.


def test_only_the_store_writes_sql_on_our_tables():
    ways_in = {
        "execute",
        "scalar",
        "connection",
        "insert",
        "insert_for_keys",
        "pairs",
        "count",
        "set_state",
    }
    for module in (module for module in OURS if part(module) != "store"):
        assert "refresher.store.schema" not in IMPORTS[module], module
        if module not in HOST_SQL:
            assert not any(
                name.startswith(("sqlalchemy", "sqlite3")) for name in IMPORTS[module]
            ), module
        on_tx = {
            node.attr
            for node in nodes(module, ast.Attribute)
            if ast.unparse(node.value).endswith("tx")
        }
        assert not on_tx & ways_in, module


def test_the_callers_use_the_gallerys_verbs_and_not_its_context():
    for module in (module for module in OURS if module != "refresher.gallery"):
        assert "_context" not in {node.attr for node in nodes(module, ast.Attribute)}, module
    for module in (module for module in OURS if part(module) in LAYERS[0]):
        assert "Context" not in {alias.name for alias in nodes(module, ast.alias)}, module


def test_a_verb_cannot_change_templates_and_skip_write_back(gallery, faces):
    with pytest.raises(RuntimeError, match="_change"):
        activation.deactivate(gallery._context, "a")
    assert identify_person_id(gallery, faces["a"]) == "a"


def test_aging_methods_are_named_only_beside_their_code():
    name = re.compile(rf"\b({'|'.join(METHODS)})\b")
    for module in (
        module for module in OURS if part(module) not in {"model_loader", "aging", "vision"}
    ):
        texts = [node.value for node in nodes(module, ast.Constant) if isinstance(node.value, str)]
        assert not list(filter(name.search, texts)), module


def test_the_manual_shows_these_layers():
    page = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].partition("##")[0]
    rows = [line.split("|")[1] for line in page.splitlines() if line.startswith("| `")]
    shown = [set(re.findall(r"`(\w+)", row)) for row in rows]
    assert shown == [layer - {"__init__", "__main__"} for layer in LAYERS]


def test_only_the_transition_table_changes_a_templates_state():
    state_columns = {"kind", "unfit", "suspended", "suspended_at"}
    for module in (module for module in OURS if module != "refresher.store.template_states"):
        for call in nodes(module, ast.Call):
            text = ast.unparse(call)
            assert not re.search(r"\btemplates\.(delete|insert)\(|insert\w*\(templates\b", text), (
                module
            )
            if re.search(r"\btemplates\.update\(", text) and text.startswith("tx.execute"):
                assert not state_columns & set(re.findall(r"values\((\w+)=", text)), module
