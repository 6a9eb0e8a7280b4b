//! A map keyed by item that packs short ids into integers. A feed page looks up every item on it, and
//! with text keys most of that time goes to cache misses and string comparisons.

use foldhash::HashMap;
use like_core::{ActionName, Item};

/// What an entry with a long id takes beyond the id itself, and beyond one with a short id.
const LONG_OVERHEAD: usize = 100;

pub struct ItemMap<V> {
    actions: Vec<ActionName>,
    /// By an id of up to 15 bytes, after its action's place in `actions`.
    short: HashMap<(u64, u64), V>,
    long: HashMap<Item, V>,
    key_bytes: usize,
}

impl<V> Default for ItemMap<V> {
    fn default() -> Self {
        Self {
            actions: Vec::new(),
            short: HashMap::default(),
            long: HashMap::default(),
            key_bytes: 0,
        }
    }
}

impl<V> ItemMap<V> {
    /// No id holds a zero byte, so no two items pack alike.
    fn pack(&mut self, item: &Item) -> Option<(u64, u64)> {
        let id = Some(item.id.as_str()).filter(|id| id.len() < 16)?;
        let action = self
            .actions
            .iter()
            .position(|known| *known == item.action)
            .unwrap_or_else(|| {
                self.actions.push(item.action.clone());
                self.actions.len() - 1
            });
        let action = u128::from(u8::try_from(action).ok()?) << 120;
        let packed = action
            | id.bytes()
                .fold(0, |packed, byte| packed << 8 | u128::from(byte));
        Some(((packed >> 64) as u64, packed as u64))
    }

    /// The keys are made first, so that the lookups follow each other closely enough for their cache
    /// misses to overlap.
    pub fn get_all<'a>(&mut self, items: impl Iterator<Item = &'a Item>) -> Vec<Option<&V>> {
        let keys: Vec<_> = items.map(|item| self.pack(item).ok_or(item)).collect();
        let get = |key| match key {
            Ok(key) => self.short.get(&key),
            Err(item) => self.long.get(item),
        };
        keys.into_iter().map(get).collect()
    }

    pub fn get_mut(&mut self, item: &Item) -> Option<&mut V> {
        match self.pack(item) {
            Some(key) => self.short.get_mut(&key),
            None => self.long.get_mut(item),
        }
    }

    pub fn insert(&mut self, item: &Item, value: V) {
        match self.pack(item) {
            Some(key) => self.short.insert(key, value),
            None => {
                self.key_bytes += long_bytes(item);
                self.long.insert(item.clone(), value)
            }
        };
    }

    pub fn remove(&mut self, item: &Item) {
        match self.pack(item) {
            Some(key) => self.short.remove(&key),
            None => self.long.remove(item),
        };
    }

    pub fn retain(&mut self, keep: impl Fn(&V) -> bool) {
        self.short.retain(|_, value| keep(value));
        self.long.retain(|_, value| keep(value));
        self.key_bytes = self.long.keys().map(long_bytes).sum();
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.short.values().chain(self.long.values())
    }

    pub fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// An upper bound on what long ids take.
    pub fn key_bytes(&self) -> usize {
        self.key_bytes
    }
}

fn long_bytes(item: &Item) -> usize {
    item.id.as_str().len() + LONG_OVERHEAD
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_items_share_an_entry() {
        let ids =
            (1..20).flat_map(|length| ["1".repeat(length), format!("2{}", "1".repeat(length))]);
        let item = |action: u32, id: String| Item {
            action: ActionName::new("post", &format!("a{action}")),
            id: id.parse().unwrap(),
        };
        let items: Vec<Item> = (0..300)
            .flat_map(|action| ids.clone().map(move |id| item(action, id)))
            .collect();
        let mut map = ItemMap::default();
        items
            .iter()
            .enumerate()
            .for_each(|(number, item)| map.insert(item, number));
        for (number, item) in items.iter().enumerate() {
            assert_eq!(map.get_mut(item).copied(), Some(number));
        }
        items.iter().for_each(|item| map.remove(item));
        assert!(map.is_empty());
    }
}
