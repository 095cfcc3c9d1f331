"""Clear errors for paths and object keys outside a project, and calls that change projects.

Every answer comes from the `bulkhead` program. The checks are no wall: the kernel and IAM are.
"""

from ._checks import ProjectAccessError, assert_key_in_project, check_in_project
from ._program import BulkheadError
from ._projects import add_prefix, add_root, create_project, delete_project
from ._s3 import guard_s3

__all__ = ["BulkheadError", "ProjectAccessError", "add_prefix", "add_root", "assert_key_in_project",
           "check_in_project", "create_project", "delete_project", "guard_s3"]
