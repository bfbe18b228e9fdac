"""The camera's clock: choosing a candidate and an offset by comparing images and track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from signtree.core.arrays import FloatArray
from signtree.core.interpolation import interpolate_rows
from signtree.surveying.motion.correlation import MAX_OFFSET_S, match_offsets
from signtree.surveying.motion.fixes import Fixes, select_fixes
from signtree.surveying.motion.odometry import VisualOdometry
from signtree.surveying.motion.positions import MAX_EXTRAPOLATION_S
from signtree.surveying.motion.signals import (
    compute_lengths,
)
from signtree.telemetry.clock import ClockCandidate
from signtree.telemetry.track import GpsTrack

# The prior on a camera clock's error: probability and sigma in seconds of each component.
_OFFSET_PRIOR = ((0.7, 0.3), (0.27, 5.0), (0.03, 100.0))
# Without images to check it against, the clock is taken as stated.
_UNCHECKED_OFFSET_PRIOR = ((0.99, 0.3), (0.01, 100.0))
# The prior probability of each later candidate, relative to the first.
_LATER_CANDIDATE_WEIGHT = 0.25
# The receiver's latency and the antenna's position limit any comparison with the images.
_MIN_SIGMA_S = 0.12
_EXACT_SIGMA_S = 0.05
_MAX_SIGMA_S = 60.0
_MIN_SHIFT_PROBABILITY = 0.85
_MAX_MATCH_COST = 1.2
# The evidence that a time-lapse needs over real time, as a log likelihood ratio.
_TIME_LAPSE_LOG_ODDS = 6.0
_TIME_LAPSE_FACTORS = (2, 3, 4, 5, 6, 8, 10, 15, 20, 30)


@dataclass(frozen=True)
class ClockDecision:
    """The images can contradict the track under this clock, clearly confirm it, or do neither."""

    start_utc_s: float
    description: str
    sigma_s: float
    messages: tuple[str, ...] = ()
    is_contradicted: bool = False
    is_confirmed: bool = False


class _CandidateFit:
    """One candidate's posterior over offsets, and the shift that it justifies.

    Attributes:
        prior_weight: The candidate's weight from its rank and the log's coverage alone.
        log_masses: The unnormalised log probability of each of `offsets_s`.
        shift_s: The offset to apply; 0 without clear evidence.
        log_likelihood: The evidence for the shifted clock, relative to a random offset.
    """

    def __init__(
        self, rank: int, fixes: Fixes, duration_s: float, odometry: VisualOdometry | None
    ) -> None:
        match = match_offsets(fixes, duration_s, odometry)
        offsets_s = match.offsets_s
        densities = sum(
            weight / sigma_s * np.exp(-0.5 * (offsets_s / sigma_s) ** 2)
            for weight, sigma_s in (_OFFSET_PRIOR if odometry else _UNCHECKED_OFFSET_PRIOR)
        )
        # The first candidate does not lose to another because the log misses a fix at one end.
        weights = _rate_coverage(fixes, duration_s, offsets_s, 0 if rank else MAX_EXTRAPOLATION_S)
        weights *= _LATER_CANDIDATE_WEIGHT if rank else 1
        self.offsets_s = offsets_s
        self.prior_weight = float(weights.max())
        self.log_masses = match.log_likelihoods + np.log(
            weights * densities * np.gradient(offsets_s)
        )

        masses = np.exp(self.log_masses - self.log_masses.max())
        median = int(np.searchsorted(masses.cumsum(), masses.sum() / 2))
        median_s = float(offsets_s[median])
        # The evidence is clear if the posterior is concentrated well away from the unshifted clock.
        is_nearer = np.abs(offsets_s - median_s) < min(0.75 * abs(median_s), 5)
        is_clear = masses[is_nearer].sum() > _MIN_SHIFT_PROBABILITY * masses.sum()
        is_clear &= match.log_likelihoods[median] > 1
        chosen = median if is_clear else np.abs(offsets_s).argmin()
        self.log_likelihood = float(match.log_likelihoods[chosen])
        self.is_contradicted = bool(match.mean_costs[chosen] > _MAX_MATCH_COST)
        is_shifted = is_clear and not self.is_contradicted and abs(median_s) > 2 * _MIN_SIGMA_S
        self.shift_s = median_s if is_shifted else 0.0


def decide_clock(
    track: GpsTrack,
    candidates: Sequence[ClockCandidate],
    duration_s: float,
    odometry: VisualOdometry | None,
    gps_error_m: float,
) -> ClockDecision:
    """Return the most probable candidate, shifted if the images clearly demand it."""
    if candidates[0].is_exact:
        candidates = candidates[:1]
    fits = [
        _CandidateFit(
            rank, _select_search_fixes(track, each, duration_s, gps_error_m), duration_s, odometry
        )
        for rank, each in enumerate(candidates)
    ]
    total = np.logaddexp.reduce(np.concatenate([fit.log_masses for fit in fits]))
    masses = [np.exp(fit.log_masses - total) for fit in fits]
    best = int(np.argmax([mass.sum() for mass in masses]))
    # Overruling the metadata takes a match, and not merely less of a mismatch.
    if fits[best].is_contradicted or fits[best].log_likelihood <= 0:
        best = int(np.argmax([fit.prior_weight for fit in fits]))
    candidate = candidates[best]
    fit = fits[best]
    decision = ClockDecision(
        candidate.start_utc_s,
        candidate.description,
        _EXACT_SIGMA_S,
        is_contradicted=fit.is_contradicted,
        is_confirmed=not fit.is_contradicted and fit.log_likelihood > _TIME_LAPSE_LOG_ODDS,
    )
    if candidate.is_exact:
        message = (
            f"The motion in the images suggests a clock offset of {fit.shift_s:+.1f} s, which was "
            f"not applied to a time from {candidate.description}"
        )
        sigma_s = max(_EXACT_SIGMA_S, abs(fit.shift_s))
        return replace(decision, sigma_s=sigma_s, messages=(message,) if sigma_s > 1 else ())
    if fit.is_contradicted:
        message = (
            "The motion in the images does not match the GPS track, and no clock offset up to "
            f"{MAX_OFFSET_S:.0f} s clearly does. Check --track, --time-offset and --time-scale"
        )
        return replace(decision, sigma_s=_MAX_SIGMA_S, messages=(message,))

    start_utc_s = candidate.start_utc_s + fit.shift_s
    description = candidate.description
    if fit.shift_s:
        description += f", corrected by {fit.shift_s:+.1f} s from the motion in the images"
    elif odometry is None:
        description += "; assumed correct, since the images give no motion to check it against"
    errors_s = [
        each.start_utc_s - start_utc_s + each_fit.offsets_s
        for each, each_fit in zip(candidates, fits, strict=True)
    ]
    sigma_s = _compute_sigma(np.concatenate(errors_s), np.concatenate(masses))
    decision = replace(decision, start_utc_s=start_utc_s, description=description, sigma_s=sigma_s)
    rivals = [
        f"{each.description} ({each.start_utc_s - start_utc_s:+.0f} s)"
        for each, mass, each_errors_s in zip(candidates, masses, errors_s, strict=True)
        if each is not candidate and mass[np.abs(each_errors_s) > 1].sum() > 0.05
    ]
    if rivals:
        message = (
            f"The clock is assumed from {candidate.description}. Neither the track nor the images "
            f"rule out {' or '.join(rivals)}. Give --start if that is right"
        )
    else:
        message = (
            f"The motion in the images fixes the clock only to within {sigma_s:.0f} s. "
            "Give --start or --time-offset if it is known"
        )
    return replace(decision, messages=(message,) if rivals or sigma_s > 1 else ())


def detect_time_lapse(
    track: GpsTrack,
    candidates: Sequence[ClockCandidate],
    duration_s: float,
    odometry: VisualOdometry,
    gps_error_m: float,
) -> int | None:
    """Return the speed-up factor under which the images clearly match the track, if any."""
    scores = {1: 0.0}
    for factor in (1, *_TIME_LAPSE_FACTORS):
        fixes = _select_search_fixes(track, candidates[0], duration_s * factor, gps_error_m)
        if fixes.times_s[-1] - fixes.times_s[0] < 0.7 * duration_s * factor:
            break
        match = match_offsets(fixes, duration_s * factor, odometry, factor)
        is_plausible = (match.mean_costs < _MAX_MATCH_COST) & (np.abs(match.offsets_s) < 30)
        best_score = float(match.log_likelihoods[is_plausible].max(initial=0))
        scores[factor] = best_score - (factor > 1) * _TIME_LAPSE_LOG_ODDS
    factor = max(scores, key=scores.__getitem__)
    return factor if factor > 1 else None


def _select_search_fixes(
    track: GpsTrack, candidate: ClockCandidate, duration_s: float, gps_error_m: float
) -> Fixes:
    interval_s = -MAX_OFFSET_S, duration_s + MAX_OFFSET_S
    return select_fixes(track, candidate.start_utc_s, interval_s, gps_error_m)


def _rate_coverage(
    fixes: Fixes, duration_s: float, offsets_s: FloatArray, slack_s: float
) -> FloatArray:
    """Return prior weights that favour a clock under which the log covers a moving vehicle."""
    times_s = np.linspace(0, duration_s, 40)
    shifted_s = times_s + np.append(0, offsets_s)[:, None]
    gaps_s = [fixes.get_gap_durations(shifted_s + sign * slack_s) for sign in (-1, 1)]
    uncovered_fractions = np.mean(np.minimum(*gaps_s) > 60, axis=1)
    extent_m = compute_lengths(np.ptp(interpolate_rows(times_s, fixes.times_s, fixes.points_m), 0))
    # A log that starts late is no reason to shift the clock, so no offset rates better than zero.
    weights = np.exp(-8 * np.maximum(uncovered_fractions[1:], uncovered_fractions[0]))
    return np.asarray(weights * (1 if extent_m > 10 else 0.02))


def _compute_sigma(errors_s: FloatArray, masses: FloatArray) -> float:
    """Return the sigma of a normal distribution that covers the 68% and 95% intervals."""
    order = np.argsort(np.abs(errors_s))
    radii_s = np.interp([0.683, 0.954], masses[order].cumsum(), np.abs(errors_s[order]))
    return float(min(np.hypot(max(radii_s[0], radii_s[1] / 2), _MIN_SIGMA_S), _MAX_SIGMA_S))
