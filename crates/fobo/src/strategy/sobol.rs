//! Sobol's sequence, with Joe and Kuo's direction numbers and Owen's scrambling.

use rand::RngExt;

use crate::random::Rng;

const BITS: usize = 32;
const TABLE: &str = include_str!("joe-kuo.txt");

pub struct Sobol {
    directions: Vec<[u32; BITS]>,
    keys: Vec<u64>,
}

impl Sobol {
    pub fn new(dim: usize, rng: &mut Rng) -> Self {
        let first = std::array::from_fn(|bit| 1 << (BITS - 1 - bit));
        let rest = TABLE.lines().filter(|line| !line.starts_with('#')).map(direction_numbers);
        Self {
            directions: std::iter::once(first).chain(rest).take(dim).collect(),
            keys: (0..dim).map(|_| rng.random()).collect(),
        }
    }

    pub fn point(&self, index: usize) -> Vec<f64> {
        let to_unit = |bits: u32| (f64::from(bits) + 0.5) / (1u64 << BITS) as f64;
        self.unscrambled(index).zip(&self.keys).map(|(x, &key)| to_unit(scramble(x, key))).collect()
    }

    fn unscrambled(&self, index: usize) -> impl Iterator<Item = u32> {
        let gray = index ^ (index >> 1);
        self.directions.iter().map(move |directions| {
            (0..BITS).filter(|bit| gray >> bit & 1 == 1).fold(0, |x, bit| x ^ directions[bit])
        })
    }
}

/// Extends a row of the table by the recurrence of its primitive polynomial.
fn direction_numbers(row: &str) -> [u32; BITS] {
    let row: Vec<u32> = row.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let (polynomial, initial) = (row[0], &row[1..]);
    let degree = initial.len();
    let mut v = [0; BITS];
    for bit in 0..BITS {
        v[bit] = match initial.get(bit) {
            Some(m) => m << (BITS - 1 - bit),
            None => (1..=degree)
                .filter(|back| polynomial >> (degree - back) & 1 == 1)
                .fold(v[bit - degree] >> degree, |sum, back| sum ^ v[bit - back]),
        };
    }
    v
}

/// Flips each bit by a hash of the bits above it, which keeps the sequence's strata.
fn scramble(x: u32, key: u64) -> u32 {
    (0..BITS).fold(x, |scrambled, bit| {
        let above = (u64::from(x) | 1 << BITS) >> (bit + 1);
        scrambled ^ ((mix(key ^ above) >> 63) as u32) << bit
    })
}

/// The finalizer of SplitMix64 (Steele, Lea and Flood, 2014).
fn mix(z: u64) -> u64 {
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Purpose, derive_rng};

    #[test]
    fn unscrambled_points_are_those_of_scipy() {
        // scipy.stats.qmc.Sobol(2000, scramble=False, bits=32).random(2**17)[index, axes] * 2**32
        let axes = [0, 1, 2, 7, 99, 1999];
        let expected: [(usize, [u32; 6]); 3] = [
            (5, [3758096384, 3758096384, 536870912, 1610612736, 1610612736, 3758096384]),
            (1000, [943718400, 415236096, 2227175424, 3862953984, 801112064, 2512388096]),
            (123457, [2261286912, 2932375552, 3467149312, 4140597248, 1828683776, 3884023808]),
        ];
        let sobol = Sobol::new(2000, &mut derive_rng(0, Purpose::Scramble, 0));
        for (index, coordinates) in expected {
            let point: Vec<u32> = sobol.unscrambled(index).collect();
            assert_eq!(axes.map(|axis| point[axis]), coordinates);
        }
    }

    #[test]
    fn scrambling_keeps_one_point_in_each_stratum() {
        let sobol = Sobol::new(12, &mut derive_rng(3, Purpose::Scramble, 0));
        for axis in 0..12 {
            let mut strata: Vec<_> =
                (0..64).map(|i| (64.0 * sobol.point(i)[axis]) as usize).collect();
            strata.sort_unstable();
            assert_eq!(strata, (0..64).collect::<Vec<_>>());
        }
    }
}
