"""Shows the live demo's herd and alerts in the terminal."""

import asyncio
from contextlib import closing

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from gateway.config import Settings
from gateway.herd.days import day_span, local_day
from gateway.herd.summary import Summary
from gateway.messages.alerts import full_text
from gateway.services.clock import Clock
from gateway.services.overview import last_heard, place_of
from gateway.store.alerts import attention_list
from gateway.store.cows import all_cows, present_cows
from gateway.store.database import Database, open_database
from gateway.store.deferred_labels import recent_behaviour
from gateway.store.metadata import farm_zone
from gateway.store.status import last_status
from gateway.store.summaries import totals

REFRESH_S = 2
REPRINT_S = 60  # into a file or a pipe
MAX_COWS_SHOWN = 24
COLOURS = {"eating": "green", "ruminating": "cyan", "walking": "yellow"}
SHOWN = ("observed", "eating", "ruminating", "walking", "resting", "lying")


async def show_herd(settings: Settings, clock: Clock) -> None:
    """Redraws the table until cancelled. Into a file or a pipe, it prints it once a minute."""
    console = Console()
    await asyncio.sleep(settings.storage.commit_every_s + 1)
    with closing(open_database(settings.data_dir)) as db:
        while not console.is_terminal:
            console.print(_screen(db, clock.require_now(db)))
            await asyncio.sleep(REPRINT_S)
        with Live(console=console, auto_refresh=False) as live:
            while True:
                live.update(_screen(db, clock.require_now(db)), refresh=True)
                await asyncio.sleep(REFRESH_S)


def _screen(db: Database, now: float) -> Group:
    zone, cows = farm_zone(db), present_cows(db)
    today = {total.cow_id: total for total in totals(db, *day_span(local_day(now, zone), zone))}
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.title = f"{len(cows)} simulated cows, minutes today (Ctrl-C stops)"
    table.add_column("cow")
    table.add_column("now", no_wrap=True)
    for name in SHOWN:
        table.add_column(name.replace("observed", "seen"), justify="right")
    heard = last_heard(db) if last_status(db).relays else {}
    for cow in cows[:MAX_COWS_SHOWN]:
        doing = recent_behaviour(db, cow.id, now)
        colour = COLOURS.get(doing[0], "") if doing else "dim"
        words = ", ".join(filter(None, doing)) if doing else "not heard"
        if cow.id in heard:
            words += f" at {place_of(heard[cow.id])}"
        table.add_row(Text(cow.name), Text(words, colour), *_minutes(today.get(cow.id)))
    if len(cows) > MAX_COWS_SHOWN:
        table.caption = f"and {len(cows) - MAX_COWS_SHOWN} more"
    names = {cow.id: f", cow {cow.name}" for cow in all_cows(db).values()}
    alerts = (
        Text.assemble((f"{a.kind}{names.get(a.cow_id or 0, '')}: ", "bold red"), full_text(a, zone))
        for a in attention_list(db)[:5]
    )
    return Group(table, *alerts)


def _minutes(total: Summary | None) -> list[str]:
    values = (getattr(total, f"{name}_min", None) for name in SHOWN)
    return ["" if value is None else f"{value:.0f}" for value in values]
