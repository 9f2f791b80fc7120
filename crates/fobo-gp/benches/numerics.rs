//! The kernel matrix, the factorization, the fit and the acquisition search, at several sizes.
#![allow(missing_docs)]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fobo_gp::internals::{Cholesky, KernelSum};
use fobo_gp::{
    Acquisition, BoxDecomposition, Data, Gp, Kernel, Mean, NormalPrior, Prior, SolverOptions,
    WarpKind, fit, minimize_lbfgs_batch,
};
use rand::{RngExt, SeedableRng};

fn points(count: usize, dim: usize) -> Vec<Vec<f64>> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(count as u64);
    (0..count).map(|_| (0..dim).map(|_| rng.random()).collect()).collect()
}

fn waves(count: usize, dim: usize, gradients: bool) -> Data {
    let mut data = Data::new(vec![false; dim]);
    for x in points(count, dim) {
        data.push(x.clone(), x.iter().map(|x| (5.0 * x).sin()).sum(), 0.0);
        if gradients {
            data.push_gradient(&x.iter().map(|x| 5.0 * (5.0 * x).cos()).collect::<Vec<_>>());
        }
    }
    data
}

fn search(acquisition: &Acquisition, dim: usize) -> Vec<(Vec<f64>, f64)> {
    let candidates = points(256, dim);
    std::hint::black_box(acquisition.evaluate(&candidates, false));
    let options = SolverOptions { evaluations: 20, first_step: 0.05, tolerance: 0.01 };
    minimize_lbfgs_batch(
        candidates[..3].to_vec(),
        &vec![0.0; dim],
        &vec![1.0; dim],
        options,
        |points| {
            let negated = |(evaluate_point, g): (f64, Vec<f64>)| {
                (-evaluate_point, g.iter().map(|g| -g).collect())
            };
            acquisition.evaluate(points, true).into_iter().map(negated).collect()
        },
    )
}

fn numerics(criterion: &mut Criterion) {
    let about = |center| NormalPrior { center, sd: 2.0, low: -20.0, high: 5.0 };
    let prior = Prior {
        kernel: Kernel::RationalQuadratic,
        mean: Mean::Fitted,
        warp_kind: WarpKind::Log,
        length: about(0.0),
        ard_sd: 0.7,
        input_warp_sd: 0.0,
        main_effects: None,
        trend: None,
        scale_quantile: 0.5,
        noise: about(-8.0),
        derivative_noise: about(-8.0),
        warp_scale: about(0.0),
    };
    for (count, dim, gradients) in
        [(100, 5, false), (50, 10, true), (1000, 20, false), (2000, 20, false)]
    {
        let (data, hyper) = (waves(count, dim, gradients), prior.mode(dim));
        let (inputs, rows) = (KernelSum::new(&data, &prior, &hyper), data.rows() as u64);
        let mut k = inputs.covariance(&inputs);
        (0..k.nrows()).for_each(|i| k[(i, i)] *= 1.001);
        let models = Vec::from_iter(Gp::new(data.clone(), &prior, &hyper));
        let front = Some(BoxDecomposition::new(&[], &[0.0]));
        let acquisition =
            Acquisition { models, objectives: 1, is_unwarped: false, front, limits: Vec::new() };

        let suffix = if gradients { "+grad" } else { "" };
        let mut group = criterion.benchmark_group(format!("{count}x{dim}{suffix}"));
        group.sample_size(10);
        group.bench_function("fit", |b| b.iter(|| fit(&data, &prior, &[], 5)));
        group.bench_function("search", |b| b.iter(|| search(&acquisition, dim)));
        // Entries of the matrix, then floating-point operations.
        group.throughput(Throughput::Elements(rows * rows));
        group.bench_function("kernel", |b| b.iter(|| inputs.covariance(&inputs)));
        group.throughput(Throughput::Elements(rows.pow(3) / 3));
        group.bench_function("factor", |b| {
            b.iter_batched(|| k.clone(), Cholesky::new, criterion::BatchSize::PerIteration);
        });
    }
}

criterion_group!(benches, numerics);
criterion_main!(benches);
