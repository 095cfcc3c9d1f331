"""Clear errors for paths and object keys outside a project, and calls that change projects and end their workloads.

Every answer comes from the `bulkhead` program. The checks are no wall: the kernel and IAM are.
"""

from ._checks import ProjectAccessError, assert_key_in_project, check_in_project
from ._program import BulkheadError
from ._projects import (add_prefix, add_root, apply_project, create_project, delete_project, get_project, list_projects,
                        move_root, release_root, remove_root, set_mode, share, unshare)
from ._s3 import guard_s3
from ._workloads import kill, ps

__all__ = ["BulkheadError", "ProjectAccessError", "add_prefix", "add_root", "apply_project", "assert_key_in_project",
           "check_in_project", "create_project", "delete_project", "get_project", "guard_s3", "kill", "list_projects",
           "move_root", "ps", "release_root", "remove_root", "set_mode", "share", "unshare"]
