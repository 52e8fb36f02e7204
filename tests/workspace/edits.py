"""Random edits to a repository."""

import os
import shutil
from pathlib import Path

from hypothesis import strategies as st


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


names = st.sampled_from(["a", "b", "a/b", "a/b/c", "d/e f", 'q"\n\\é', "-x", ":(glob)*", "\udcff"])
edits = st.one_of(
    st.tuples(
        st.just("write"), names, st.sampled_from([b"", b"x\n", b"y\n", b"x\r\ny", b"\0\xff"])
    ),
    st.tuples(st.sampled_from(["remove", "chmod", "link"]), names, st.none()),
    st.tuples(
        st.just("git"),
        st.none(),
        st.sampled_from(["add -A", "commit -qam x --allow-empty", "gc -q --prune=now"]),
    ),
)


def edit(box, root, action, name, detail):
    if action == "git":
        box.git(*detail.split(), cwd=root)
        return
    path = root / name
    if action == "chmod":
        if path.is_file() and not path.is_symlink():
            path.chmod(0o755)
        return
    for parent in reversed(Path(name).parents[:-1]):
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            remove(root / parent)
            (root / parent).mkdir()
    if action != "write" or path.is_symlink() or path.is_dir():
        remove(path)
    if action == "write":
        path.write_bytes(detail)
    elif action == "link":
        path.symlink_to("d")
