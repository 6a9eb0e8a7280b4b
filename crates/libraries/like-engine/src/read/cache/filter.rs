//! A Bloom filter of a set's members, which proves for most other users that they are not in it.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use smallvec::{SmallVec, smallvec};

/// With five bits for each member, a full word has about one false positive in 150.
const MEMBERS_PER_WORD: usize = 4;

/// A user's word and bits, in a filter of any size.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    word: u32,
    bits: u64,
}

impl Fingerprint {
    pub fn of(user: &str, hasher: &RandomState) -> Self {
        let hash = hasher.hash_one(user);
        Self {
            word: (hash >> 32) as u32,
            bits: (0..5).fold(0, |bits, bit| bits | 1 << (hash >> (6 * bit) & 63)),
        }
    }
}

/// A Bloom filter that keeps each member in one word, so a test reads one cache line.
pub struct MemberFilter {
    words: SmallVec<[u64; 2]>,
    room: u32,
}

impl MemberFilter {
    /// A filter for a set of this size, with room for it to grow by a quarter.
    pub fn new(members: usize) -> Self {
        let words = Self::words(members);
        Self {
            words: smallvec![0; words],
            room: (words * MEMBERS_PER_WORD) as u32,
        }
    }

    fn words(members: usize) -> usize {
        (members + members / 4).div_ceil(MEMBERS_PER_WORD).max(2)
    }

    pub fn bytes_for(members: usize) -> usize {
        Self::words(members) * size_of::<u64>()
    }

    fn word(&self, fingerprint: Fingerprint) -> usize {
        ((u64::from(fingerprint.word) * self.words.len() as u64) >> 32) as usize
    }

    pub fn add(&mut self, fingerprint: Fingerprint) {
        let word = self.word(fingerprint);
        self.words[word] |= fingerprint.bits;
        self.room = self.room.saturating_sub(1);
    }

    /// Adds the members of a filter that was made for the same size.
    pub fn join(&mut self, other: &Self) {
        (self.words.iter_mut().zip(&other.words)).for_each(|(word, other)| *word |= other);
        let added = (other.words.len() * MEMBERS_PER_WORD) as u32 - other.room;
        self.room = self.room.saturating_sub(added);
    }

    pub fn may_contain(&self, fingerprint: Fingerprint) -> bool {
        self.words[self.word(fingerprint)] & fingerprint.bits == fingerprint.bits
    }

    /// Whether more members would raise the rate of false positives above its target.
    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }
}
