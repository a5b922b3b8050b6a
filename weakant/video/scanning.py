"""The timeline of a video file, from its packets. Times are those that a player shows."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import av
import numpy as np

from weakant.errors import WeakantError
from weakant.video import clock, damage
from weakant.video import container as header
from weakant.video.container import format_of, opened
from weakant.video.decoding import ask_for_errors
from weakant.video.packets import NONE, Packets, fill_decoding_times, increasing, read_packets, usual_step
from weakant.video.timeline import Timeline

_STAMPED = {"mov", "matroska", "mpegts"}  # containers that store presentation times
_FINE_TICK_S = 1 / 600
_MISSING_END_S = 0.5  # a header may promise this much more than there is
_EMPTY_MPEG4_BYTES = 8  # a packet this small may only say "no change", and give no frame


def scan(path: Path) -> Timeline:
    return _Scan(path).timeline()


class _Scan:
    def __init__(self, path: Path) -> None:
        self.path = path
        with opened(path) as (container, stream):
            self.first = header.first_frame(path, container, stream)
            self.size = header.display_size(path, stream.sample_aspect_ratio, self.first)
            self.delay: int = stream.codec_context.reorder_depth  # frames that a decoder holds back
        with opened(path) as (container, stream):
            self.format, self.codec = format_of(container), stream.codec_context.name
            self.bare = header.lacks_times(container)
            self.tick_s, self.rate = float(stream.time_base), stream.codec_context.framerate
            self.origin_s = header.origin_s(container, stream)
            self.promised_end_s = header.promised_end_s(container, stream)
            self.promised_file_end_s = header.promised_file_end_s(container, stream)
            listed = len(stream.index_entries)
            whole_avi = header.is_whole_avi(container, stream)
            self.packets, self.other_ends_s = read_packets(container, stream)
        # AVI has no times, so a packet that is lost would move every later frame.
        self.by_index = self.format == "avi" and len(self.packets) < listed
        if self.by_index:
            with opened(path, by_index=True) as (container, stream):
                self.packets, self.other_ends_s = read_packets(container, stream)
        self.whole = whole_avi and len(self.packets) == listed  # nothing is missing from its end

    def timeline(self) -> Timeline:
        packets, shifts = self.packets, np.empty((0, 2), np.int64)
        if self.format in clock.JUMPING_FORMATS:
            shifts = clock.join(packets, self.other_ends_s, self.tick_s)
        if self.bare and not increasing(packets.dts):
            packets.dts[:] = NONE
        if self.bare or self.format in clock.JUMPING_FORMATS:
            fill_decoding_times(packets)
        first_packet = self._first_packet()
        packets.shown[:first_packet] = False
        self._hide_second_fields()
        if self.codec == "mpeg4" and self.format == "avi" and packets.size.min() <= _EMPTY_MPEG4_BYTES:
            self._hide_what_gives_no_frame(first_packet)

        counted, names = self._names()
        if not counted:
            packets.shown &= names >= self._first_name(names, first_packet)
        if not packets.shown.any():
            raise WeakantError(f"{self.path} has no frame that can be decoded")
        frames, names = packets[packets.shown], names[packets.shown]
        stamps = np.unique(names)
        ticks = self._ticks(frames, stamps, counted)
        lead_s = float(stamps[0] * self.tick_s - self.origin_s)
        other_clock = self.format in clock.JUMPING_FORMATS and lead_s > 6 * clock.JUMP_S
        if lead_s < header.ENCODER_DELAY_S or other_clock:
            lead_s = 0
        times_s = (ticks - ticks[0]) * self.tick_s + lead_s
        places = np.searchsorted(stamps, names)  # of each packet in `times_s`
        duration_s, damaged_s = self._extent(frames, times_s, places, stamps[0] * self.tick_s, counted)

        by_byte = bool(len(shifts)) or (counted and (self.bare or self.format in clock.JUMPING_FORMATS))
        entries = np.flatnonzero(frames.key)
        if counted or by_byte:  # after a seek, its position tells which keyframe was reached
            _, first, repeats = np.unique(frames.byte[entries], return_index=True, return_counts=True)
            entries = entries[np.sort(first[repeats == 1])]
            entries = np.union1d(0, entries[frames.byte[entries] >= 0])
        if counted and not packets.shown[first_packet:].all():
            entries = entries[:0]  # packets and frames do not pair up, so only counting from the start works
        entry_points, first = np.unique(places[entries], return_index=True)
        return Timeline(
            times_s,
            stamps,
            entry_points,
            duration_s,
            # A clock as coarse as the frame rate is exact; a finer one has rounded to its nearest tick.
            1e-6 + (self.tick_s / 2 if self.tick_s <= _FINE_TICK_S else 0),
            *self.size,
            counted=counted,
            damaged_s=damaged_s,
            entry_bytes=frames.byte[entries[first] if counted or by_byte else entries[:0]],
            clock_shifts=shifts,
            first_packet=first_packet,
            by_byte=by_byte,
            by_index=self.by_index,
            error_checks=self._passes_error_checks(first_packet),
        )

    def _passes_error_checks(self, first_packet: int) -> bool:
        """Some cameras break a rule in every frame, harmlessly. Their files are read without the checks."""
        with opened(self.path) as (container, stream), suppress(av.FFmpegError):
            if ask_for_errors(stream.codec_context):
                packets = islice(container.demux(stream), first_packet, None)
                return any(packet.decode() for packet in packets)
        return False

    def _first_packet(self) -> int:
        """A capture may start between keyframes. What comes before the first cannot be shown."""
        key = int(np.argmax(self.packets.key))
        unmarked_keyframe = self.first.key_frame and self.first.pts in self.packets.pts[:key].tolist()
        return 0 if unmarked_keyframe and self.first.pts is not None else key

    def _first_name(self, names: np.ndarray, first_packet: int) -> int:
        """Frames that are shown before the first keyframe may need an earlier one that the file lacks."""
        if first_packet == 0 and self.first.pts is not None:
            return int(min(names[0], self.first.pts))
        return int(names[first_packet])

    def _hide_second_fields(self) -> None:
        """Interlaced H.264 may have a packet for each field. Two of those make one frame."""
        packets = self.packets
        if self.codec != "h264" or not self.first.interlaced_frame or not self.rate:
            return
        halves = np.abs(packets.length * self.tick_s * float(self.rate) - 0.5) < 0.1
        fields = np.flatnonzero(packets.shown & halves)
        if len(fields) and self.format not in ("mpegts", "h264"):  # where lengths are a writer's word
            with opened(self.path) as (container, stream):
                first_two = [frame.pts or 0 for frame in islice(header.frames_of(container, stream), 2)]
            if first_two[-1] - first_two[0] < 1.5 * packets.length[fields[0]]:
                return
        second = False
        for row in fields.tolist():
            starts_group = packets.key[row] and not packets.key[row - 1]  # in step again after a loss
            if second and not starts_group:
                packets.shown[row] = False
                packets.length[row - 1] *= 2
                packets.zeroed[row - 1] |= packets.zeroed[row]
                packets.flagged[row - 1] |= packets.flagged[row]
            second = bool(packets.shown[row])

    def _hide_what_gives_no_frame(self, first_packet: int) -> None:
        """The last resort, which decodes the whole video."""
        rows = []
        with opened(self.path, by_index=self.by_index) as (container, stream):
            for row, packet in enumerate(islice(container.demux(stream), first_packet, None), first_packet):
                packet.pts = row if packet.size else None
                with suppress(av.FFmpegError):
                    rows += [frame.pts for frame in packet.decode()]
        if len(rows) < self.packets.shown.sum():
            self.packets.shown &= np.isin(np.arange(len(self.packets)), [r for r in rows if r is not None])

    def _names(self) -> tuple[bool, np.ndarray]:
        """Whether frames must be counted as they leave the decoder, and each packet's stamp."""
        packets, frames = self.packets, self.packets[self.packets.shown]
        complete, in_order = NONE not in frames.pts, increasing(frames.pts)
        if self.format == "avi" or self.bare:  # FFmpeg only guesses their presentation times
            usable = not self.delay and not self.bare and np.array_equal(frames.pts, frames.dts)
        else:
            usable = complete and len(np.unique(frames.pts)) == len(frames)
            if self.delay and in_order:  # perhaps decoding times, given as presentation times
                usable = self.format in _STAMPED and not packets.shown.all()
                if not usable and (self.format in _STAMPED or not increasing(frames.dts)):
                    return True, packets.pts
        if usable:
            return False, packets.pts
        if increasing(frames.dts):
            return True, packets.dts
        if len(np.unique(frames.pts[frames.pts != NONE])) > len(frames) / 2:
            packets.shown &= packets.pts != NONE
            return False, packets.pts  # of frames that share a time, the first stands for all
        raise WeakantError(f"{self.path} has no usable timestamps; convert it to MP4 with ffmpeg")

    def _ticks(self, frames: Packets, stamps: np.ndarray, counted: bool) -> np.ndarray:
        """When each frame is shown."""
        if self.format in _STAMPED and (not counted or np.array_equal(stamps, frames.pts)):
            return stamps
        shown = stamps
        if counted:
            # A decoder gives out each frame when the packet that is `delay` places later goes in.
            last = stamps[-1] + np.round(usual_step(stamps) * np.arange(1, self.delay + 1)).astype(np.int64)
            shown = np.concatenate([stamps, last])[self.delay :]
        if self.delay and len(frames) == len(stamps) and increasing(frames.dts):
            rounding = 2 if self.tick_s <= _FINE_TICK_S else 0
            if np.abs((shown - shown[0]) - (frames.dts - frames.dts[0])).max() <= rounding:
                return frames.dts  # the same times, rounded as in the timelines that users have stored
        return shown

    def _extent(
        self, frames: Packets, times_s: np.ndarray, places: np.ndarray, start_s: float, counted: bool
    ) -> tuple[float, np.ndarray]:
        """The duration and the damaged stretches. `start_s` is the container's time of the first frame."""
        usual_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else self.tick_s
        end_s = float(times_s[-1] + (int(frames.length[-1]) * self.tick_s or usual_s))
        held_to_s = float(times_s[-1] + frames.length[np.argmax(places)] * self.tick_s)
        if held_to_s > end_s + _MISSING_END_S:
            end_s = held_to_s

        stretches, offset_s = [], start_s - times_s[0]
        promised_s = self._promised_end_s(end_s + offset_s) - offset_s
        if promised_s > end_s + _MISSING_END_S:
            sure = len(times_s) - self.delay  # frames may be missing between the last few
            from_s = min(times_s[max(sure - 1, 0)] + usual_s, end_s) if self.delay else end_s
            if not self.whole:
                stretches.append((from_s, promised_s))
            end_s = float(promised_s)

        bad = frames.zeroed | (
            damage.in_transport_stream(frames) if self.format == "mpegts" else frames.flagged
        )
        lost = damage.after_lost_packets(frames, times_s) if self.format in ("matroska", "flv") else []
        for row, _ in lost:
            bad[row - 1] = True  # the damage may have begun inside it
        keys = np.flatnonzero(frames.key)
        key_times_s = np.append(times_s[places[keys]], end_s)
        earliest = (
            np.maximum(places - self.delay, 0) if counted else np.minimum.accumulate(places[::-1])[::-1]
        )
        stretches += damage.spoiled(np.flatnonzero(bad), keys, times_s[earliest], key_times_s)
        stretches += [(from_s, key_times_s[np.searchsorted(keys, row)]) for row, from_s in lost]

        damaged_s = damage.merged(stretches)
        lost_s = float(np.diff(damaged_s).sum())
        if lost_s > (end_s - times_s[0]) / 2:
            raise WeakantError(
                f"{self.path} is cut short or damaged: {lost_s:.1f} of its {end_s:.1f} s cannot be read. "
                "Copy it again, or save the part that plays as a new file with ffmpeg"
            )
        return end_s, damaged_s

    def _promised_end_s(self, end_s: float) -> float:
        if self.promised_end_s is not None:
            return self.promised_end_s
        longest_s = self.other_ends_s.max(initial=end_s)
        if self.promised_file_end_s is not None and self.promised_file_end_s > longest_s + _MISSING_END_S:
            return self.promised_file_end_s
        return end_s
