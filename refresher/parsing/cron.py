"""Cron expressions as Debian's cron reads them, in a named time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal
from cronsim import CronSim, CronSimError

from refresher.errors import InvalidRequest
from refresher.settings import Settings

DEFAULT = "0 3 * * 0"
ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Schedule:
    expression: str
    zone: ZoneInfo

    @classmethod
    def of(cls, settings: Settings) -> Schedule:
        return cls.parse(settings.cron or DEFAULT, settings.timezone)

    @classmethod
    def parse(cls, cron: str, timezone: str | None = None) -> Schedule:
        expression = ALIASES.get(cron.strip().lower(), cron.strip())
        try:
            zone = ZoneInfo(timezone or tzlocal.get_localzone_name() or "UTC")
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise InvalidRequest(f'"{timezone}" is not a time zone such as Europe/London') from None
        if len(expression.split()) != 5:
            raise InvalidRequest(
                f'cron "{cron}" must have five fields: minute hour day month weekday'
            )
        schedule = cls(expression, zone)
        schedule.after(datetime.now(UTC))
        return schedule

    def after(self, moment: datetime) -> datetime:
        """The first run time later than `moment`, which is in our zone if it names none."""
        moment = moment.astimezone(self.zone) if moment.tzinfo else moment.replace(tzinfo=self.zone)
        try:
            # Within the hour that repeats in autumn, cronsim can offer a time already past.
            return next(
                t for t in CronSim(self.expression, moment) if t.timestamp() > moment.timestamp()
            )
        except CronSimError as error:
            raise InvalidRequest(f'cron "{self.expression}" is not valid: {error}') from None
        except StopIteration, OverflowError:
            raise InvalidRequest(f'cron "{self.expression}" never comes round') from None
