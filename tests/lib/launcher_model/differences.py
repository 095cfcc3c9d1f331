"""Where a sandbox without the agent may answer otherwise than the model and Unix. See docs/run.md."""

from errno import EACCES, EBUSY, ENOEXEC, EPERM, EROFS, EXDEV

from .tree import parent_of


def known_difference(start, trial, result, on_twin=None):
    """The name of the one that explains the result, or None."""
    error, found = result
    name, changes = trial.name, trial.changes
    paths = [place.path for place in trial.places if not place.error]
    # A call on a name needs the right in its directory.
    homes = [parent_of(path) for path in paths] if trial.is_on_names else paths
    right = "write" if changes else "read"
    is_supervised = right in start.supervised
    is_granted = all(start.is_granted(path, right) for path in homes)
    moved = [start.moved_anchors_to(path) for path in paths]
    crosses_mounts = error == EXDEV and len(trial.places) == 2 and (
        trial.is_hidden or (len(paths) == 2 and crosses_anchor(start, trial)))
    cannot_execute = trial.action == "execute" and error == (EPERM if name == "mmap" else EACCES)

    # "A foreign root itself shows as an empty directory."
    if any(path in start.world.foreign for path in paths) and (error or not (changes or name == "list" and found)):
        return "a foreign root shows"
    # The kernel does nothing then, and does not look for a mount point.
    if name in ("rename", "exchange") and paths[:1] == paths[1:] and not is_supervised and result == on_twin:
        return "a name renamed to itself"
    # "Other refusals may read EROFS, EBUSY or EXDEV."
    if changes and not is_supervised and trial.refusal and (
            error == EROFS or (error == EBUSY and trial.is_on_names) or crosses_mounts):
        return "refused by a mount"
    # "With no supervisor, access(2) answers yes for an undeclared file."
    if name == "access" and not start.supervised and not changes and trial.refusal == EACCES and result == on_twin:
        return "access without a supervisor"
    # "Each writable tree is a mount of its own."
    if error == EXDEV and len(paths) == 2 and not trial.refusal and in_two_trees(start, trial):
        return "between two trees"
    # "A granted path that is replaced from outside is denied."
    if not trial.refusal and trial.action != "inspect":
        is_read_only = changes and error == EROFS
        if not is_granted and (error == EACCES or is_read_only or crosses_mounts):
            return "a replaced grant"
        # By the mount around it, though Landlock has a rule for a tree above, or for the file that has moved there.
        if any(map(start.is_in_new_grant, paths)) and (cannot_execute or (is_read_only and any(moved))):
            return "a replaced grant"
    # "One that is moved from outside keeps its grant for the calls that the supervisor does not handle."
    if any(moved) and is_granted and not is_supervised and error in (0, ENOEXEC) and result == on_twin:
        return "a moved grant"
    # And it "stays a mount point".
    is_busy = error == EBUSY and any(place.node in nodes for place, nodes in zip(trial.places, moved))
    return "a moved mount" if any(moved) and (is_busy or crosses_mounts or cannot_execute) else None


def ends_of(trial):
    """The files whose mounts a link or a rename compares."""
    source, target = (place.path for place in trial.places)
    return source if trial.name == "link" else parent_of(source), parent_of(target)


def crosses_anchor(start, trial):
    source, target = map(start.anchors_to, ends_of(trial))
    return source != target


def in_two_trees(start, trial):
    def tree_of(path):
        """The top of the writable tree around it, or else None."""
        top = None
        for way in start.tree.way_to(path):
            top = None if start.model.refusal("write", way) else top or way
        return top

    source, target = map(tree_of, ends_of(trial))
    return source != target
