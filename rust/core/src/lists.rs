//! Many short lists in two allocations.

use std::ops::{Index, IndexMut};

/// Marks an absent index.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lists<T = u32> {
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl<T> Lists<T> {
    pub fn with_capacity(lists: usize, items: usize) -> Self {
        let mut starts = Vec::with_capacity(lists + 1);
        starts.push(0);
        Self { starts, items: Vec::with_capacity(items) }
    }

    #[inline]
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.starts.push(self.items.len());
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every list, end to end.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    pub fn items_mut(&mut self) -> &mut [T] {
        &mut self.items
    }

    /// Where a list lies in [`items`](Self::items).
    #[inline]
    pub fn span(&self, list: usize) -> std::ops::Range<usize> {
        self.starts[list]..self.starts[list + 1]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + DoubleEndedIterator + Clone {
        self.starts.windows(2).map(|ends| &self.items[ends[0]..ends[1]])
    }
}

impl<T: Copy + Default> Lists<T> {
    /// Sorts `(list, item)` pairs into `count` lists, keeping their order within each.
    pub fn grouped(count: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        // Shifted by two, so that filling moves each entry from a list's start to its end.
        let mut starts = vec![0; count + 2];
        pairs.clone().for_each(|(list, _)| starts[list as usize + 2] += 1);
        for list in 2..starts.len() {
            starts[list] += starts[list - 1];
        }
        let mut items = vec![T::default(); starts[count + 1]];
        pairs.for_each(|(list, item)| {
            let next = &mut starts[list as usize + 1];
            items[*next] = item;
            *next += 1;
        });
        starts.pop();
        Self { starts, items }
    }
}

impl Lists {
    /// For each item below `count`, the lists that hold it.
    pub fn transposed(&self, count: usize) -> Lists {
        let pairs = (0..).zip(self.iter());
        Self::grouped(count, pairs.flat_map(|(list, items)| items.iter().map(move |&i| (i, list))))
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    #[inline]
    fn index(&self, list: usize) -> &[T] {
        &self.items[self.span(list)]
    }
}

impl<T> IndexMut<usize> for Lists<T> {
    #[inline]
    fn index_mut(&mut self, list: usize) -> &mut [T] {
        let span = self.span(list);
        &mut self.items[span]
    }
}

impl<T, List: IntoIterator<Item = T>> FromIterator<List> for Lists<T> {
    fn from_iter<I: IntoIterator<Item = List>>(source: I) -> Self {
        let mut lists = Self::default();
        source.into_iter().for_each(|list| lists.push(list));
        lists
    }
}

/// Union-find over `0..count`.
pub struct Partition(Vec<u32>);

impl Partition {
    pub fn new(count: usize) -> Self {
        Self((0..count as u32).collect())
    }

    #[inline]
    pub fn representative(&mut self, mut item: u32) -> u32 {
        while self.0[item as usize] != item {
            let grandparent = self.0[self.0[item as usize] as usize];
            self.0[item as usize] = grandparent;
            item = grandparent;
        }
        item
    }

    #[inline]
    pub fn join(&mut self, a: u32, b: u32) {
        let (a, b) = (self.representative(a), self.representative(b));
        self.0[a.max(b) as usize] = a.min(b);
    }
}
