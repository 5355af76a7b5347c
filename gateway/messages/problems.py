"""Words the gateway's own problems and the state of its radio."""

from collections.abc import Iterable

from gateway.errors import HerdgateError
from gateway.i18n import N_, _, audience
from gateway.messages.network_problems import NETWORK_PROBLEMS
from gateway.reason import Reason

PROBLEMS = {
    **NETWORK_PROBLEMS,
    "time-unknown": N_(
        "The time is not known, so no alerts are raised. What the collars say is kept, and appears "
        "once it is: connect to the internet, or set it on the barn page or with "
        "`herdgate clock set`."
    ),
    "clock-behind": N_(
        "The gateway's clock is at a time that it has measured already, so new minutes are kept "
        "but not counted. Check the clock."
    ),
    "undated-deleted": N_(
        "The disk filled up while the time was unknown, so the oldest {hours:,.1f} sensor-hours "
        "were deleted."
    ),
    "undated-periods": N_(
        "{minutes:,} minutes from before a power cut have no date, or a wrong one. Date them on "
        "the System page, or see `herdgate clock undated`."
    ),
    "disk-failing": N_(
        "Cannot write to {folder}: {error}. Free some space or check the card; the gateway holds "
        "what it hears and keeps trying."
    ),
    "memory-full": N_("Its memory is now full: only what the collars hold is kept."),
    "disk-nearly-full": N_("The disk that holds {folder} is nearly full."),
    "not-saving": N_("Nothing new is being saved, so these figures are old."),
    "rules-failed": N_("No alerts are being raised: {error}."),
    "service-stopped": N_("The {service} has stopped and will be tried again: {error}"),
    "model-unusable": N_("Model {model} cannot be used, so the one before it is: {error}"),
    "recording-allowance-used": N_(
        "Recording has stopped: {folder} has used its {megabytes:g} MB. Move files away or raise "
        "the allowance."
    ),
    "recording-disk-full": N_(
        "Recording has stopped: the disk is nearly full. Move files out of {folder}."
    ),
    "recording-failed": N_("Cannot record in {folder}: {error}."),
    "backup-failed": N_("The backup to {folder} failed: {error}."),
    "database-damaged": N_("The database was damaged and is set aside in {folder}."),
    "database-missing": N_("The database was missing."),
    "backup-restored": N_(
        "The backup of {at:timestamp} took over; enter again what changed since."
    ),
    "backup-incomplete": N_("It is damaged and lacks {cause}."),
    "backup-very-incomplete": N_("It is damaged and lacks {cause}; and more, which the log lists."),
    "lost-hours": N_("the hours from {start:timestamp} to {until:timestamp}"),
    "lost-rows": N_("some rows of the table {table}"),
    "lost-model": N_("the model {model}"),
    "no-backup": N_("There was no backup that could be used, so the herd must be entered again."),
    "bluetooth": N_("Bluetooth: {cause}."),
    "no-connection-free": N_(
        "No connection is free for {addresses}, so nothing is recorded from them. Add a USB "
        "Bluetooth adapter."
    ),
    # These are the causes of a problem with Bluetooth.
    "bluetooth-starting": N_("Bluetooth has not started yet"),
    "no-adapter": N_("there is no Bluetooth adapter"),
    "named-adapter-missing": N_("{adapters}, which radio.adapters names, is missing or blocked"),
    "adapter-blocked": N_("{adapter} will not power on ({error}). Run: rfkill unblock bluetooth"),
    "no-dbus": N_("the system's D-Bus cannot be reached ({error}). Is this a Linux with BlueZ?"),
    "bluez-unusable": N_(
        "BlueZ cannot be used ({error}). Run: systemctl start bluetooth, and see that this user "
        "is in the group bluetooth"
    ),
    "bluez-restarted": N_("BlueZ has stopped or restarted"),
    "no-answer": N_("no answer in time"),
    "cannot-scan": N_("{adapter} cannot scan: {cause}"),
    "no-passive-scan": N_(
        "{adapter} cannot scan passively, so most samples of advertising collars are lost. Set "
        "Experimental = true in /etc/bluetooth/main.conf"
    ),
    # These are states of the radio.
    "radio-starting": N_("starting"),
    "radio-without-adapter": N_("no working adapter"),
    "adapter-state": N_("{adapter}: {connections} connected"),
    "adapter-state-with-limit": N_("{adapter}: {connections} connected, room for {slots}"),
}
# Someone on a phone has no command line, and is not helped by the Bluetooth stack's own words.
_RESTART = N_("the gateway's Bluetooth has stopped working. If this lasts, restart the gateway")
WITHOUT_SHELL = {
    "time-unknown": N_(
        "The time is not known, so no alerts are raised. What the collars say is kept, and appears "
        "once it is: connect to the internet, or set it on the barn page."
    ),
    "undated-periods": N_(
        "{minutes:,} minutes from before a power cut have no date, or a wrong one. Date them on "
        "the System page."
    ),
    "bluetooth": N_("Collars may not be heard, because {cause}."),
    "no-adapter": N_("the gateway has no Bluetooth adapter. See that it is plugged in"),
    "named-adapter-missing": N_("the Bluetooth adapter {adapters} is unplugged or switched off"),
    "adapter-blocked": N_(
        "the gateway's Bluetooth adapter is blocked. Whoever set the gateway up can switch it on"
    ),
    **dict.fromkeys(
        ("no-dbus", "bluez-unusable", "bluez-restarted", "no-answer", "cannot-scan"), _RESTART
    ),
}


class ProblemError(HerdgateError):
    """An error that may also stand as one of the gateway's problems, by its `reason`."""

    def __init__(self, code: str, **values: object) -> None:
        self.reason = Reason(code, values)
        super().__init__(problem_text(self.reason))


def problem_text(reason: Reason) -> str:
    """Returns a problem, or the radio's state, in the reader's language."""
    code, values = reason
    if code == "text":
        return str(values["text"])
    if code == "several":
        return str(values["separator"]).join(problem_text(each) for each in values["reasons"])
    has_shell = audience().has_shell
    if "cause" in values:
        is_raw = code == "bluetooth" and values["cause"][0] == "text" and not has_shell
        values = {**values, "cause": _(_RESTART) if is_raw else problem_text(values["cause"])}
    text = PROBLEMS[code] if has_shell else WITHOUT_SHELL.get(code, PROBLEMS[code])
    return _(text, **values).rstrip()


def reason_for(error: Exception) -> Reason:
    """Returns the reason that an error carries, or else its message as one."""
    reason = getattr(error, "reason", None)
    return reason if isinstance(reason, Reason) else verbatim(str(error))


def verbatim(text: str) -> Reason:
    """Returns a reason that is shown as it is, for words that come from elsewhere."""
    return Reason("text", {"text": text})


def combine(reasons: Iterable[Reason | None], separator: str = " ") -> Reason | None:
    """Returns one reason that says all of those given, or None if there are none."""
    given = [reason for reason in reasons if reason]
    if len(given) > 1:
        return Reason("several", {"reasons": given, "separator": separator})
    return given[0] if given else None
