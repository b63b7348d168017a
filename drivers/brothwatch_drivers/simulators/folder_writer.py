"""A simulated analyser that saves each spectrum as a file, with switchable faults."""

import asyncio
import os
from ctypes import sizeof
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from spc_io.low_level import headers  # type: ignore[import-untyped,unused-ignore]

from brothwatch_models.arrays import FloatArray
from brothwatch_models.axis import Axis
from brothwatch_models.errors import InputError

Format = Literal["spc", "csv"]
Fault = Literal[
    "slow", "pause", "temporary", "same_name", "wrong_mtime", "garbled", "partial", "frozen"
]

FAULTS: tuple[Fault, ...] = get_args(Fault)

_SLOW_PIECES = 10
_SPC_UNITS = {"cm-1": "XRAMANS", "nm": "XNMETR", "pixel": "XDIODE"}
_WRONG_MTIME = 315_532_800  # 1980, where the clock of a share that was never set stands.


class SimFolderAnalyser:
    """Writes `simulated-000001.spc` and so on, with local times that carry no zone.

    Attributes
    ----------
    fault : one of `FAULTS`, or None
        `slow` writes in pieces and `pause` stops halfway, each over `delay` seconds. `temporary`
        writes under another name first. `same_name` writes over one file. `wrong_mtime` dates the
        file 1980. `garbled` and `partial` leave a file that cannot be read. `frozen` repeats the
        last values.
    clock_error : timedelta
        How far its clock is ahead.
    """

    def __init__(
        self,
        folder: Path,
        axis: Axis,
        *,
        file_format: Format = "spc",
        timezone: tzinfo = UTC,
        delay: float = 5.0,
    ) -> None:
        if file_format == "spc" and axis.kind != "line":
            raise InputError(f"an SPC file cannot hold {axis}: use the format csv")
        self.folder, self.axis, self.delay = folder, axis, delay
        self.fault: Fault | None = None
        self.clock_error = timedelta()
        self._format, self._timezone = file_format, timezone
        self._count = 0
        self._last: FloatArray | None = None

    def options(self) -> dict[str, str]:
        """The keys of its entry in the plant file."""
        path, pattern = str(self.folder.absolute()), f"simulated-*.{self._format}"
        return {"path": path, "pattern": pattern, "timezone": str(self._timezone)}

    async def publish(self, values: FloatArray, time: datetime | None = None) -> Path:
        """Save a spectrum, and return its file. An SPC file keeps 32 bits of each value."""
        fault = self.fault
        if fault == "frozen" and self._last is not None:
            values = self._last
        self._last = values
        shown = ((time or datetime.now(UTC)) + self.clock_error).astimezone(self._timezone)
        encode = _spc if self._format == "spc" else _csv
        content = encode(self.axis, values, shown.replace(tzinfo=None))
        if fault == "garbled":
            content = bytes(byte ^ 0xA5 for byte in content)
        if fault == "partial":
            content = content[: len(content) * 3 // 4]
        path = self._next_path(fault)
        written = path.with_name(f"{path.name}.tmp") if fault == "temporary" else path
        pieces = {"slow": _SLOW_PIECES, "pause": 2, "temporary": 2}.get(fault or "", 1)
        await self._write(written, content, pieces)
        written.replace(path)
        if fault == "wrong_mtime":
            os.utime(path, (_WRONG_MTIME, _WRONG_MTIME))
        return path

    def _next_path(self, fault: Fault | None) -> Path:
        if fault == "same_name":
            return self.folder / f"simulated-latest.{self._format}"
        while True:  # The files of an earlier run are left as they are.
            self._count += 1
            if not (path := self.folder / f"simulated-{self._count:06}.{self._format}").exists():
                return path

    async def _write(self, path: Path, content: bytes, pieces: int) -> None:
        size = -(-len(content) // pieces)
        with path.open("wb", buffering=0) as file:
            for start in range(0, len(content), size):
                if start:
                    await asyncio.sleep(self.delay / (pieces - 1))
                file.write(content[start : start + size])


def _csv(axis: Axis, values: FloatArray, time: datetime) -> bytes:
    unit = f" {axis.unit}" if axis.kind == "line" and axis.unit in _SPC_UNITS else ""
    header = ["id", "time", *(label + unit for label in axis.labels)]
    row = ["simulated", time.isoformat(), *map(repr, values.tolist())]
    return f"{','.join(header)}\r\n{','.join(row)}\r\n".encode()


def _spc(axis: Axis, values: FloatArray, time: datetime) -> bytes:
    points = axis.points
    even = np.array_equal(points, np.linspace(points[0], points[-1], len(points)))
    blocks = b"" if even else points.astype("<f4").tobytes()
    blocks += bytes(headers.SubHdr(subexp=-128)) + values.astype("<f4").tobytes()
    header = headers.SpcHdr(
        ftflgs=headers.Ftflgs(TXVALS=not even),
        fversn=headers.Fversn("LSB_format"),
        fexp=-128,
        fnpts=len(points),
        ffirst=points[0],
        flast=points[-1],
        fnsub=1,
        fxtype=headers.Fxtype(_SPC_UNITS.get(axis.unit or "", "XARB")),
        fdate=headers.Fdate(time.minute, time.hour, time.day, time.month, time.year),
        fcmnt=b"Simulated by Brothwatch",
        flogoff=sizeof(headers.SpcHdr) + len(blocks),
    )
    log = f"Comment=Simulated\r\nAcquisition_Date_Time={time.isoformat(' ')}\r\n\0".encode()
    start = sizeof(headers.Logstc)
    log_header = headers.Logstc(logsizd=start + len(log), logsizm=4096, logtxto=start)
    return bytes(header) + blocks + bytes(log_header) + log
