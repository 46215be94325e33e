from cigen.cli.options import project_location
from cigen.jobs import event
from cigen.plan import project
from cigen.release.storage import Storage


def load_storage() -> Storage:
    """For commands that need no plan."""
    root, matrix = project_location()
    return Storage(root.resolve(), project.readable_part(root, matrix), event.current().in_workflow, None, matrix)
