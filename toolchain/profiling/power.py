"""Estimates how long a battery lasts. Nothing here has been measured on a Korvo-2."""

from dataclasses import dataclass

# ESP32-S3 Series Datasheet, "Current Consumption in Other Modes": typical, at 3.3 V and 25 °C.
_CLOCK_HZ = 240e6
_IDLE_MA = 47.6  # 240 MHz, peripheral clocks on, both cores waiting
_BUSY_MA = 87.9  # the same with one core running 128-bit instructions
_LIGHT_SLEEP_MA = 0.24 + 0.14  # the chip, and 8 MB of octal PSRAM

_HOURS_PER_DAY = (24, 6, 1)


@dataclass(frozen=True)
class PowerSupply:
    """The battery, and the assumed current of the rest of the board: codec, SD card, regulators and power LED."""

    capacity_mah: float = 3000
    rest_listening_ma: float = 25
    rest_asleep_ma: float = 2


@dataclass(frozen=True)
class BatteryEstimate:
    source: str
    capacity_mah: float
    listening_ma: float
    asleep_ma: float
    days: dict[str, float]  # by hours of listening a day
    basis: str


def estimate_battery(cycles_per_second: int, supply: PowerSupply) -> BatteryEstimate:
    """Estimate the currents and battery life from the cycles for one second of listening."""
    busy = min(1, cycles_per_second / _CLOCK_HZ)
    listening = _IDLE_MA + busy * (_BUSY_MA - _IDLE_MA) + supply.rest_listening_ma
    asleep = _LIGHT_SLEEP_MA + supply.rest_asleep_ma
    daily_mah = {hours: hours * listening + (24 - hours) * asleep for hours in _HOURS_PER_DAY}
    basis = (
        f"The ESP32-S3's datasheet gives {_IDLE_MA} mA idle, {_BUSY_MA} mA busy (here {busy:.1%} of the time) and "
        f"{_LIGHT_SLEEP_MA:g} mA in light sleep. The rest of the board is assumed to draw "
        f"{supply.rest_listening_ma:g} mA listening and {supply.rest_asleep_ma:g} mA asleep; --board-ma changes that."
    )
    days = {str(hours): round(supply.capacity_mah / used, 1) for hours, used in daily_mah.items()}
    return BatteryEstimate("estimate", supply.capacity_mah, round(listening, 1), round(asleep, 2), days, basis)
