"""The entry point of tuner as one file. Native modules cannot load from a zip, so it unpacks.

Even Python 2 can read this file, so that it can say that it is too old.
"""
# ruff: noqa: UP031

import os
import shutil
import sys
import sysconfig
import tempfile
import zipfile

BUNDLE = os.path.dirname(os.path.abspath(__file__))
ABI = sysconfig.get_config_var("SOABI") or ""
FLEET_JOB = "--fleet-job"
IS_JOB = sys.argv[1:2] == [FLEET_JOB]


def fail(cause):
    if IS_JOB:  # It tells the fleet that nothing ran here.
        sys.stdout.write("\ntuner-refused %s end\n" % cause)
    sys.stderr.write("tuner: %s\n" % cause)
    sys.exit(2)


def can_load_from(directory):
    """Hardened hosts mount /tmp with noexec."""
    usable = os.path.isdir(directory) and os.access(directory, os.W_OK | os.X_OK)
    return usable and not os.statvfs(directory).f_flag & getattr(os, "ST_NOEXEC", 0)


def home():
    """Not $HOME, which sudo may leave at another user's."""
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_dir
    except KeyError:
        return "/"


def unpack(archive, parent):
    directory = tempfile.mkdtemp(prefix="tuner-", dir=parent)
    try:
        for name in archive.namelist():
            folder, _, inside = name.partition("/")
            if folder in ("any", ABI):
                path = os.path.join(directory, inside)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    file.write(archive.read(name))
    except BaseException:
        shutil.rmtree(directory)
        raise
    return directory


def is_private(directory):
    found = os.stat(directory)
    return found.st_uid == os.geteuid() and not found.st_mode & 0o022


def cached(archive):
    """The directory that later runs share, or None where there is no safe place for it."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.join(home(), ".cache")
    parent = os.path.join(base, "tuner")
    directory = os.path.join(parent, "%s-%s" % (archive.read("id").decode(), ABI))
    try:
        for each in (base, parent):
            if not os.path.isdir(each):
                os.mkdir(each, 0o700)
            if not is_private(each):
                return None
        if not can_load_from(parent):
            return None
        if not os.path.isdir(directory):
            fresh = unpack(archive, parent)
            try:
                os.rename(fresh, directory)
            except OSError:  # Another run was quicker.
                shutil.rmtree(fresh)
        return directory if is_private(directory) else None
    except OSError:
        return None


def temporary(archive):
    places = [os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", home(), os.path.dirname(BUNDLE)]
    places.append(os.environ.get("XDG_RUNTIME_DIR", ""))
    remedy = "use --become" if IS_JOB and os.geteuid() else "set TMPDIR"
    cause = "no directory is both writable and free of noexec; %s" % remedy
    for place in filter(can_load_from, places):
        try:
            return unpack(archive, place)
        except OSError as error:
            cause = "cannot unpack into %s: %s" % (place, error.strerror)
    return fail(cause)


def main():
    if sys.version_info < (3, 9):  # noqa: UP036
        fail("needs Python 3.9 or newer, and this is %d.%d" % sys.version_info[:2])
    with zipfile.ZipFile(BUNDLE) as archive:
        abis = {name.partition("/")[0] for name in archive.namelist() if "/" in name} - {"any"}
        if ABI not in abis:
            held = ", ".join(sorted(abis))
            fail("this file is for %s; make one with `tuner bundle --for %s`" % (held, ABI))
        kept = None if IS_JOB else cached(archive)
        directory = kept or temporary(archive)
    # The host's own packages stay out, whatever their versions.
    sys.path[:] = [directory] + [x for x in sys.path if x != BUNDLE and "-packages" not in x]
    owner = os.getpid()
    try:
        if IS_JOB:
            from tuner.fleet.agent import serve

            serve(sys.argv[2], directory)
        else:
            os.environ.setdefault("TUNER_COMMAND", sys.argv[0])
            from tuner.cli.main import main as run

            run()
    finally:
        if not kept and os.getpid() == owner:
            shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main()
