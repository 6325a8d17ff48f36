"""A small Debian host in a directory, and tuner's advice on it, without starting a process."""

from dataclasses import replace

from tests.support.trees import write_tree
from tuner.advice.advise import advise
from tuner.formats.snapshot.redact import Redactor
from tuner.model.apache import State
from tuner.model.change import Activation, Change, Exactly
from tuner.model.finding import Finding
from tuner.model.move import MOVE_RULE
from tuner.model.options import Options
from tuner.model.plan import Decision, Plan, PlannedFinding
from tuner.model.process import Cgroup, CgroupLimit, Limits, ProcessMemory, Service
from tuner.model.selection import Selection
from tuner.model.setting import Setting
from tuner.model.units import KIB, MIB, parse_size
from tuner.move.plan import plan_move
from tuner.patch.proof import proven_patch
from tuner.probe.subject import open_subject
from tuner.rules.catalogue import one_rule
from tuner.rules.htaccess.copying import NEEDS_THE_HOST

MAIN = "/etc/apache2/apache2.conf"
SITE = "/etc/apache2/site.conf"  # Holds a test's own text, so that its line numbers are its own.
POOL = "/etc/php/8.2/fpm/pool.d/www.conf"
FPM_HANDLER = 'SetHandler "proxy:unix:/run/php/www.sock|fcgi://localhost"\n'
SYSCTLS = {
    "net.core.somaxconn": 4096,
    "net.ipv4.tcp_max_syn_backlog": 1024,
    "net.ipv4.tcp_syncookies": 1,
    "vm.swappiness": 60,
}


def pool(children=5, start=2, low=1, high=3, name="www", mode="dynamic"):
    return (
        f"[{name}]\nuser = www-data\nlisten = /run/php/{name}.sock\npm = {mode}\n"
        f"pm.max_children = {children}\npm.start_servers = {start}\n"
        f"pm.min_spare_servers = {low}\npm.max_spare_servers = {high}\n"
    )


def worker(private_mib, peak_mib=None, cpu_s=0.0):
    """A process with 12 MiB of shared pages on top of its private ones."""
    private, shared = int(private_mib * MIB), 12 * MIB
    peak = int((peak_mib or private_mib) * MIB) + shared
    return ProcessMemory(1, private + shared, private, private + 500 * KIB, peak, cpu_s=cpu_s)


def service(children, memory_limit=None, path="/web"):
    limits = (CgroupLimit(path, parse_size(memory_limit)),) if memory_limit else ()
    cgroup = Cgroup(2, path, limits)
    return Service(worker(3), tuple(children), 0.0, Limits(8192, 8192, None), cgroup)


def running(children, memory_limit=None):
    """For `Server(alter=...)`: Apache runs, with these children."""

    def alter(facts):
        apache = replace(facts.apache, state=State.RUNNING, service=service(children, memory_limit))
        return replace(facts, apache=apache)

    return alter


def assert_a_snapshot_agrees(advice):
    """A snapshot drops most arguments. It may then say that it lacks them, but nothing else."""
    plan, redacted = advice.plan, advise(Redactor(advice.facts).facts, advice.options).plan
    assert not redacted.crashed
    if len(redacted.unchecked) > len(plan.unchecked):
        return
    if any(decision.change.by_hand == NEEDS_THE_HOST for decision in redacted.decisions):
        return
    wanted, found = (
        (len(each.items), [x.target.name for x in each.decisions]) for each in (plan, redacted)
    )
    assert found == wanted, (
        f"from a snapshot, the findings and changes are {found} instead of {wanted}: keep the"
        " arguments that the rule reads, in tuner/formats/snapshot/allowlist.py"
    )


def assert_each_says_what_to_do(plan):
    """Every rule's test_fires comes through here, and the catalogue's test demands one."""
    for item in plan.items:
        found = item.finding
        ways = (found.changes, found.steps, found.obstacle, item.overruled, item.rule.is_remedy)
        assert any(ways), f"{item.rule.id}: {found.title!r} needs changes or steps"
        assert item.is_minor == found.minor, f"{item.rule.id}: only an INFO finding can be minor"


class Server:
    """`php` is "mod_php" or "fpm". `alter` changes the facts, for what no file can show."""

    def __init__(
        self,
        root,
        config="",
        *,
        mpm="event",
        php=None,
        modules=(),
        memory="4G",
        cpus=2,
        swap="0",
        sysctls=None,
        files=None,
        alter=None,
    ):
        self.root, self.alter = root, alter
        by_php = {"mod_php": ["php"], "fpm": ["proxy", "proxy_fcgi"], None: []}[php]
        names = [f"mpm_{mpm}", "authz_core", *by_php, *modules]
        tree = {
            MAIN: "".join(
                f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"
                for name in names
            )
            + "Listen 80\nErrorLog /var/log/apache2/error.log\n"
            + "<Directory />\nAllowOverride None\n</Directory>\n"
            + (FPM_HANDLER if php == "fpm" else "")
            + "Include site.conf\nIncludeOptional conf-enabled/*.conf\n"
            + "IncludeOptional sites-enabled/*.conf\n",
            SITE: config,
            "/etc/apache2/envvars": "export APACHE_RUN_USER=www-data\n",
        }
        if php == "fpm":
            tree["/etc/php/8.2/fpm/php-fpm.conf"] = "include=/etc/php/8.2/fpm/pool.d/*.conf\n"
            tree[POOL] = pool()
        if memory:
            total_kib, swap_kib = parse_size(memory) // KIB, parse_size(swap) // KIB
            tree["/proc/meminfo"] = (
                f"MemTotal: {total_kib} kB\nSwapTotal: {swap_kib} kB\nSwapFree: {swap_kib} kB\n"
            )
        if cpus:
            tree["/sys/devices/system/cpu/online"] = f"0-{cpus - 1}\n"
        for key, value in {**SYSCTLS, **(sysctls or {})}.items():
            if value is not None:
                tree["/proc/sys/" + key.replace(".", "/")] = f"{value}\n"
        write_tree(root, {**tree, **(files or {})})

    def subject(self):
        subject = open_subject(Selection(root=str(self.root)))
        return replace(subject, facts=self.alter(subject.facts)) if self.alter else subject

    def advise(self, **options):
        subject = self.subject()
        move = plan_move(subject) if MOVE_RULE in options.get("remedies", ()) else None
        advice = advise(subject.facts, Options(**options), move=move)
        assert not advice.plan.crashed
        assert_each_says_what_to_do(advice.plan)
        return advice

    def check(self, rule_id, **options):
        """The plan of one rule, risky changes included."""
        advice = self.advise(only=(rule_id,), **{"risky": True, **options})
        assert_a_snapshot_agrees(advice)
        return advice.plan

    def changes(self, rule_id=None, **options):
        """`{name: recommended}`, of one rule or of the whole plan."""
        plan = self.check(rule_id, **options) if rule_id else self.advise(**options).plan
        return {decision.target.name: decision.value for decision in plan.decisions}

    def patch(self, **options):
        return proven_patch(self.subject(), self.advise(**options))

    def patch_setting(self, target, value):
        """The proven patch that gives one setting a value, with no rule behind it."""
        change = Change(target, Exactly(value), Setting(target.name), "A test.", Activation.RELOAD)
        finding = Finding("A test", "", (change,))
        item = PlannedFinding(one_rule("pinned"), finding, (Decision(change, value),), planned=True)
        return proven_patch(self.subject(), replace(self.advise(), plan=Plan((item,))))

    def apply(self, **options):
        """Write the patch into the tree, and return it."""
        patch = self.patch(**options)
        write_tree(self.root, {file.path: file.after for file in patch.files})
        return patch

    def fix(self, rule_id, **options):
        """Apply one rule's changes, which must then leave it nothing to change."""
        patch = self.apply(only=(rule_id,), risky=True, **options)
        assert patch.files
        assert not patch.by_hand
        assert not self.check(rule_id, **options).decisions
        return patch

    def read(self, path):
        return (self.root / path.lstrip("/")).read_bytes().decode("utf-8", "surrogateescape")
