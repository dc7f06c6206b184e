"""Words in file and directory names that describe a clip, and therefore identify no source."""

_SEGMENT = "chunk clip cut excerpt part seg segment sel selection slice snippet win window"
_FILE = """audio chunks clips copy data event example file files flac misc mp3 rec recording recordings sample samples
    segments sound sounds take test track train val wav wavs"""
_CONTENT = """adult ambient background bg bird birds dawn dusk female juvenile male neg negative negatives night noise
    other pos positive positives"""
_CALL_TYPE = """alarm begging buzz call calls chatter chip chirp click contact drumming duet echolocation feeding flight
    rattle social song songs subsong trill whistle"""
_QUALITY = """bad best checked clean clear distant faint fair far good high loud low medium near noisy overlap
    overlapping poor quality quiet strong unchecked unverified verified weak"""
_PROCESSING = """aug augmented denoised echo filtered gain highpass lowpass mix mixed mixup normalised normalized orig
    original pitch pitched processed raw resampled reverb shift shifted snr speed stretch stretched tempo trimmed"""

SEGMENT_WORDS = frozenset(_SEGMENT.split())  # the number after one of these is a segment index
GENERIC_WORDS = SEGMENT_WORDS.union(*map(str.split, (_FILE, _CONTENT, _CALL_TYPE, _QUALITY, _PROCESSING)))
