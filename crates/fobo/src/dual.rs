//! Forward-mode differentiation, so that an objective needs no derivative code.

use std::cmp::Ordering;
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_dual::{Dual64, DualNum};

use crate::outcome::Measure;
use crate::space::Params;
use crate::trial::Trial;

/// A number that carries its derivative through arithmetic. It compares by its value.
///
/// ```
/// use fobo::{Dual, Space};
///
/// let point = Space::from_bounds(&[(0.0, 5.0); 2])?.point(&[2.0, 3.0])?;
/// let measure = Dual::gradient(&point, |x| x[0].powi(2) * x[1] + 1.0);
/// assert_eq!((measure.value, measure.gradient), (13.0, Some(vec![12.0, 4.0])));
/// # Ok::<(), fobo::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Dual(Dual64);

impl Dual {
    /// The value and the gradient of `function`, from one call for each continuous parameter.
    pub fn gradient(point: &Params, function: impl Fn(&[Dual]) -> Dual) -> Measure {
        let mut x: Vec<Dual> = point.iter().map(|&x| x.into()).collect();
        let (mut value, mut gradient) = (None, vec![f64::NAN; x.len()]);
        for (axis, param) in point.space().params().iter().enumerate() {
            if param.is_continuous() && !point[axis].is_nan() {
                x[axis].0.eps = 1.0;
                let result = function(&x).0;
                (value, gradient[axis], x[axis].0.eps) = (Some(result.re), result.eps, 0.0);
            }
        }
        (value.unwrap_or_else(|| function(&x).value()), gradient).into()
    }

    /// The value of `function` and its slope along the trial's direction, from a single call. In a
    /// study that is not [directional](crate::Settings::directional), only the value.
    pub fn slope(trial: &Trial, function: impl FnOnce(&[Dual]) -> Dual) -> Measure {
        let along = |axis: usize| trial.direction.as_ref().map_or(0.0, |direction| direction[axis]);
        let seeded = |(axis, &x)| Dual(Dual64::new(x, along(axis)));
        let result = function(&trial.params.iter().enumerate().map(seeded).collect::<Vec<_>>()).0;
        Measure { slope: trial.direction.as_ref().map(|_| result.eps), ..result.re.into() }
    }

    /// The number itself, without its derivative.
    pub fn value(self) -> f64 {
        self.0.re
    }

    /// The absolute value.
    #[must_use]
    pub fn abs(self) -> Self {
        if self.0.re < 0.0 { -self } else { self }
    }

    /// The larger of the two.
    #[must_use]
    pub fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        if other > self { other } else { self }
    }

    /// The smaller of the two.
    #[must_use]
    pub fn min(self, other: impl Into<Self>) -> Self {
        -(-self).max(-other.into())
    }

    /// Like [`f64::atan2`].
    #[must_use]
    pub fn atan2(self, other: Self) -> Self {
        Self(self.0.atan2(other.0))
    }

    /// A positive number to a power that has a derivative too.
    #[must_use]
    pub fn pow(self, exponent: Self) -> Self {
        Self(self.0.powd(exponent.0))
    }
}

/// The value is f64's own, and a constant stays one, even where the derivative is infinite.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty)?)),+) => {
        impl Dual {$(
            #[doc = concat!("Like [`f64::", stringify!($name), "`].")]
            #[must_use]
            pub fn $name(self $(, $argument: $type)?) -> Self {
                let slope = if self.0.eps == 0.0 { 0.0 } else { self.0.$name($($argument)?).eps };
                Self(Dual64::new(self.0.re.$name($($argument)?), slope))
            }
        )+}
    };
}
functions! {
    recip(), powi(n: i32), powf(n: f64), sqrt(), cbrt(), exp(), exp2(), exp_m1(), ln(), ln_1p(),
    log2(), log10(), sin(), cos(), tan(), asin(), acos(), atan(), sinh(), cosh(), tanh(), asinh(),
    acosh(), atanh()
}

macro_rules! operators {
    ($($Op:ident $op:ident $OpAssign:ident $op_assign:ident),+) => {$(
        impl<T: Into<Dual>> $Op<T> for Dual {
            type Output = Dual;
            fn $op(self, other: T) -> Dual {
                Dual(self.0.$op(other.into().0))
            }
        }

        impl $Op<Dual> for f64 {
            type Output = Dual;
            fn $op(self, other: Dual) -> Dual {
                Dual::from(self).$op(other)
            }
        }

        impl<T: Into<Dual>> $OpAssign<T> for Dual {
            fn $op_assign(&mut self, other: T) {
                *self = (*self).$op(other);
            }
        }
    )+};
}
operators! {
    Add add AddAssign add_assign, Sub sub SubAssign sub_assign,
    Mul mul MulAssign mul_assign, Div div DivAssign div_assign
}

impl Neg for Dual {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl From<f64> for Dual {
    fn from(constant: f64) -> Self {
        Self(Dual64::from_re(constant))
    }
}

impl From<&Dual> for Dual {
    fn from(number: &Dual) -> Self {
        *number
    }
}

impl<T: Into<Dual>> Sum<T> for Dual {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Self {
        terms.fold(0.0.into(), Add::add)
    }
}

impl<T: Into<Dual>> Product<T> for Dual {
    fn product<I: Iterator<Item = T>>(factors: I) -> Self {
        factors.fold(1.0.into(), Mul::mul)
    }
}

impl<T: Into<Dual> + Copy> PartialEq<T> for Dual {
    fn eq(&self, other: &T) -> bool {
        self.value() == (*other).into().value()
    }
}

impl<T: Into<Dual> + Copy> PartialOrd<T> for Dual {
    fn partial_cmp(&self, other: &T) -> Option<Ordering> {
        self.value().partial_cmp(&(*other).into().value())
    }
}
