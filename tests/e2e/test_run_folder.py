"""The run's folder is the same to a script, and gives the same changes, however it is mounted."""

import os
import stat

import pytest

PYTHON = "/usr/bin/python3"
KEEP = ("--approve", "all", "--changes", "keep")
# Starts a program as on a machine where no file system has user xattrs, so none holds an overlay.
WITHOUT_XATTRS = [PYTHON, "-c", """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
seccomp.seccomp_rule_add(rules, 0x50000 | errno.ENOTSUP,
                         seccomp.seccomp_syscall_resolve_name(b"fsetxattr"), 0)
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""]
FILES = ["edit", "gone", "becomes-folder", "becomes-file/a", "emptied/a", "emptied/b/c", "left/a",
         "moved/a", "moved/deep/b", "right/b", "same-times", "mapped", "linked", "untouched/a"]
WORK = """
import ctypes, mmap, os, shutil
from pathlib import Path
Path("edit").write_text("edited")
os.remove("gone")
os.remove("becomes-folder"); os.makedirs("becomes-folder/inner")
shutil.rmtree("becomes-file"); Path("becomes-file").write_text("file")
shutil.rmtree("emptied"); os.mkdir("emptied"); Path("emptied/new").write_text("new")
Path("moved/added").write_text("added"); os.rename("moved", "renamed")
assert ctypes.CDLL(None).renameat2(-100, b"left", -100, b"right", 2) == 0
before = os.stat("same-times")
Path("same-times").write_text("SAME-TIMES")
os.utime("same-times", ns=(before.st_atime_ns, before.st_mtime_ns))
with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
    content[:] = content[:].upper()
os.link("linked", "twin"); assert os.path.samefile("linked", "twin")
os.symlink("edit", "link")
os.mkdir("locked"); Path("locked/a").write_text("a"); os.chmod("locked", 0)
"""


def tree(top):
    (top / "locked").chmod(0o700)
    return {str(path.relative_to(top)):
            (stat.filemode(path.lstat().st_mode), path.is_file() and path.read_text())
            for path in top.rglob("*")}


def fill(user, name):
    for path in FILES:
        user.write(f"{name}/{path}", path)
    return user.home / name


def mounted_below(project):
    """Starts a program in a mount namespace where the project has a mount inside it."""
    place = project / "untouched"
    own = [] if project.stat().st_uid == 0 else ["--map-current-user", "--keep-caps"]
    return ["unshare", *own, "--mount", "sh", "-c",
            f'mount --bind {place} {place} && exec "$@"', "sh"]


@pytest.fixture(params=["overlay", "mount-below", "mixed-owners", "no-overlay"])
def served(request, user):
    project = fill(user, "project")
    user.write("project/untouched/.env", "canary")
    if request.param == "mixed-owners":
        if os.getuid() != 0:
            pytest.skip("only root can give a file away")
        os.chown(project / "edit", -1, 4711)
    wrapper = {"mount-below": mounted_below(project), "no-overlay": WITHOUT_XATTRS}
    gate = user.serve(*KEEP, "--workspace", project, wrapper=wrapper.get(request.param, ()))
    return gate, project


def test_every_kind_of_change_comes_back(user, served):
    gate, project = served
    direct = fill(user, "direct")
    user.call([PYTHON, "-c", WORK], cwd=direct, check=True, umask=0o022)
    untouched = gate.submit("ls -A untouched; cat edit; ! test -e untouched/.env")
    assert (untouched["stdout"], untouched["exit_code"], untouched["changes"]) == ("a\nedit", 0, [])
    result = gate.submit(WORK, lang="python")
    assert (result["stderr"], result["changes_status"]) == ("", "kept")
    (project / "untouched/.env").unlink()
    assert tree(project) == tree(direct)


def test_the_script_is_in_its_folder_but_not_listed(user):
    gate = user.serve(*KEEP)
    result = gate.submit('ls -A; cat "$0"', "--name", "self.sh")
    assert (result["stdout"], result["changes"]) == ('ls -A; cat "$0"', [])


def test_a_script_leaves_its_namesakes_alone(me):
    gate = me.serve(*KEEP, "--workspace", fill(me, "project"))
    assert gate.submit("cat left/a", "--name", "left")["stdout"] == "left/a"
    assert gate.submit('cat edit; echo " $0"', "--name", "edit")["stdout"] == "edit proposed-edit\n"
    saved = me.write("project/saved.sh", 'stat -c %a "$0"; ls "$0"', 0o640)
    assert gate.submit(saved.read_text(), "--name", "saved.sh")["stdout"] == "640\nsaved.sh\n"


def test_private_files_are_readable(user):
    """Under root the script has another uid, and root's own files must still be open to it."""
    user.home.chmod(0o700)
    user.folder("shown").chmod(0o700)
    paths = [user.write(name, "x", 0o600) for name in ("project/a", "shown/b", "single")]
    gate = user.serve(*KEEP, "--workspace", user.home / "project",
                      "--expose", user.home / "shown", "--expose", paths[2])
    assert gate.submit("cat " + " ".join(map(str, paths)))["stdout"] == "xxx"


def test_each_run_sees_exposed_files_as_they_are_now(me):
    path = me.write("shown/deep/file", "0")
    gate = me.serve(*KEEP, "--expose", me.home / "shown")
    for version in "123":
        me.write("next", version).replace(path)
        assert gate.submit(f"cat {path}")["stdout"] == version
    (me.home / "shown").rename(me.home / "old")
    me.write("shown/deep/file", "remade")
    assert gate.submit(f"cat {path}")["stdout"] == "remade"


def test_files_and_folders_are_renamed_in_from_scratch_space(user):
    project = fill(user, "project")
    result = user.serve(*KEEP, "--workspace", project).submit("""
import errno, os
from pathlib import Path
Path("/tmp/new").write_text("new"); os.chmod("/tmp/new", 0o700); os.utime("/tmp/new", (7, 7))
os.replace("/tmp/new", "/sandbox/new"); os.replace("/sandbox/new", "edit")
assert os.stat("edit").st_mtime == 7
os.rename("moved", "/tmp/staged/"); os.symlink("a", "/tmp/staged/link")
os.rename("/tmp/staged", "left/back")
with open("/tmp/unfinished", "w") as file:
    try:
        os.rename(file.name, "unfinished")
    except OSError as error:
        print(errno.errorcode[error.errno], *os.listdir("/tmp"))
""", lang="python")
    assert (result["stdout"], result["stderr"]) == ("EXDEV unfinished\n", "")
    assert (project / "edit").read_text() == "new" and (project / "edit").stat().st_mode & 0o100
    assert (project / "left/back/link").read_text() == "moved/a"
    assert (project / "left/back/deep/b").exists() and not (project / "moved").exists()
    assert not list(project.rglob(".signoff*"))


def test_a_rename_that_fails_changes_nothing(me):
    result = me.serve(*KEEP, "--workspace", fill(me, "project")).submit(
        "cd moved; mv -T ../moved ../left; mv ../moved ../missing/x; ls")
    assert (result["stdout"], result["changes"]) == ("a\ndeep\n", [])
    assert "not empty" in result["stderr"]
