//! A Cholesky factor that grows by blocks of rows.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::prelude::*;
use faer::{Accum, Par};

use crate::threads;

/// A larger matrix is factored as a series of appends, whose solves run on several threads.
const BLOCK_ROWS: usize = 512;
/// The right-hand sides that one thread takes at a time.
const BLOCK_COLUMNS: usize = 128;

/// L, where L Lᵀ = K. Only its lower triangle is meaningful.
#[derive(Clone)]
pub struct Cholesky(Mat<f64>);

impl Cholesky {
    /// Factors a symmetric matrix, unless it is not positive definite.
    pub fn new(mut k: Mat<f64>) -> Option<Self> {
        let n = k.nrows();
        for start in (0..n).step_by(BLOCK_ROWS) {
            let end = n.min(start + BLOCK_ROWS);
            factor_trailing_block(k.as_mut().submatrix_mut(0, 0, end, end), start)?;
        }
        Some(Self(k))
    }

    /// Factors a small symmetric matrix of which only the lower triangle is filled.
    pub(crate) fn from_lower(mut k: Mat<f64>) -> Option<Self> {
        factor_trailing_block(k.as_mut(), 0)?;
        Some(Self(k))
    }

    fn rows(&self) -> usize {
        self.0.nrows()
    }

    /// Adds rows that covary with the old ones by `cross` and with each other by `corner`.
    pub fn append(mut self, cross: MatRef<'_, f64>, corner: MatRef<'_, f64>) -> Option<Self> {
        let (old, new) = (self.rows(), corner.nrows());
        if (self.0.col_stride() as usize) < old + new {
            // Growing moves the entire matrix, so leave room for the next appends.
            let room = (old + new) * 9 / 8;
            self.0.reserve(room, room);
        }
        self.0.resize_with(old + new, old + new, |_, _| 0.0);
        self.0.as_mut().submatrix_mut(0, old, old, new).copy_from(cross);
        self.0.as_mut().submatrix_mut(old, old, new, new).copy_from(corner);
        factor_trailing_block(self.0.as_mut(), old)?;
        Some(self)
    }

    /// Replaces `columns` by L⁻¹ `columns`.
    pub fn solve_lower(&self, columns: MatMut<'_, f64>) {
        solve_lower(self.0.as_ref(), columns);
    }

    /// Replaces `columns` by L⁻ᵀ `columns`. After [`Self::solve_lower`], that completes K⁻¹.
    pub fn solve_upper(&self, columns: MatMut<'_, f64>) {
        solve_upper_triangular_in_place(self.0.transpose(), columns, Par::Seq);
    }

    pub(crate) fn log_determinant(&self) -> f64 {
        2.0 * self.0.diagonal().column_vector().iter().map(|pivot| pivot.ln()).sum::<f64>()
    }

    /// The lower triangle of K⁻¹.
    pub fn inverse(&self) -> Mat<f64> {
        let n = self.rows();
        let mut scratch = MemBuffer::new(llt::inverse::inverse_scratch::<f64>(n, Par::Seq));
        let mut inverse = Mat::zeros(n, n);
        let stack = MemStack::new(&mut scratch);
        llt::inverse::inverse(inverse.as_mut(), self.0.as_ref(), Par::Seq, stack);
        inverse
    }
}

fn solve_lower(l: MatRef<'_, f64>, columns: MatMut<'_, f64>) {
    let flops = l.nrows() * l.nrows() * columns.ncols();
    let mut blocks = Vec::new();
    let mut rest = columns;
    while rest.ncols() > 0 {
        let width = rest.ncols().min(BLOCK_COLUMNS);
        let (block, later) = rest.split_at_col_mut(width);
        blocks.push(block);
        rest = later;
    }
    threads::for_each(blocks.into_iter(), flops, |block| {
        solve_lower_triangular_in_place(l, block, Par::Seq);
    });
}

/// Completes a factor whose first `done` rows are factored and whose other columns still hold K.
fn factor_trailing_block(k: MatMut<'_, f64>, done: usize) -> Option<()> {
    let (l, mut cross, mut below, mut corner) = k.split_at_mut(done, done);
    solve_lower(l.rb(), cross.rb_mut());
    below.copy_from(cross.rb().transpose());
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(corner.rb_mut(), lower, Accum::Add, below.rb(), full, cross.rb(), full, -1.0, Par::Seq);
    let needed = llt::factor::cholesky_in_place_scratch::<f64>(corner.nrows(), Par::Seq, default());
    let mut scratch = MemBuffer::new(needed);
    let stack = MemStack::new(&mut scratch);
    llt::factor::cholesky_in_place(corner, default(), Par::Seq, stack, default()).ok().map(drop)
}
