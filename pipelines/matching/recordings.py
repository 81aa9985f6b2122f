"""Matches a recording as it was read: uncleaned, perhaps out of order or without times."""

from dataclasses import dataclass

import numpy as np

from worldtrace.pipelines.geo import distance_m
from worldtrace.pipelines.matching.network import RoadNetwork
from worldtrace.pipelines.matching.result import Match
from worldtrace.pipelines.sources.trace import Trace

_ASSUMED_MPS = 12.0


@dataclass(frozen=True)
class MatchedTrace:
    trace: Trace
    match: Match  # an entry per fix, in the file's order


def match_trace(network: RoadNetwork, trace: Trace) -> MatchedTrace:
    seconds = trace.seconds
    is_placed = (np.abs(trace.lon) <= 180) & (np.abs(trace.lat) <= 90) & ((trace.lon != 0) | (trace.lat != 0))
    has_clock = len(np.unique(seconds[~np.isnan(seconds)])) > 1
    fixes = np.flatnonzero(is_placed & ~np.isnan(seconds) if has_clock else is_placed)
    lon, lat, seconds = trace.lon[fixes], trace.lat[fixes], seconds[fixes]
    if not has_clock:
        seconds[:1] = 0
        seconds[1:] = np.cumsum(distance_m(lon[:-1], lat[:-1], lon[1:], lat[1:])) / _ASSUMED_MPS
    # A segment that starts before the last one ended is another drive.
    starts = np.intersect1d(np.searchsorted(fixes, trace.segment_starts), np.flatnonzero(np.diff(seconds) < 0) + 1)
    match = Match.nowhere(len(trace))
    for drive in np.split(np.arange(len(fixes)), starts):
        drive = drive[np.argsort(seconds[drive], kind="stable")]
        match.fill(fixes[drive], network.match(lon[drive], lat[drive], seconds[drive]))
    return MatchedTrace(trace, match)
