"""`hpcuq import`: store runs that were made elsewhere."""

from pathlib import Path

from hpcuq.execution.offline.importer import ImportSummary, RunImporter
from hpcuq.workflow.session import Session


def import_runs(session: Session, path: Path) -> ImportSummary:
    """Import a table of runs, or the directory of an offline request. An invalid table is rejected as a whole."""
    session.verify_model(uses_runs=False)
    importer = RunImporter(session.catalog)
    if path.is_dir():
        return importer.import_directories(path)
    table = importer.parse_table(path)
    session.change_guard.register_model()
    return importer.import_table(table)
