!> A least-squares quintic through ln P_zeta and ln P_h, as functions of ln k.
module aspic_polynomial
  use aspic_kinds, only: wp
  implicit none (type, external)
  private
  public :: quintic, fit_quintic, scalar_at, taylor, largest_residual

  !> Polynomials in (ln k - centre) / radius. The first index is SCALAR or TENSOR.
  type :: quintic
    real(wp) :: centre, radius, terms(2, 0:5)
  end type quintic

contains

  !> Each point counts as much as the stretch of ln k around it, so a crowd of points has no more say than a few.
  pure type(quintic) function fit_quintic(ln_k, scalar, tensor) result(q)
    real(wp), intent(in) :: ln_k(:), scalar(:), tensor(:)
    real(wp) :: moments(0:11), powers(0:11), sums(0:5, 2), rows(0:7, 0:5), x, middle(2), per_radius
    integer :: n, i, j

    n = size(ln_k)
    q%centre = (ln_k(1) + ln_k(n)) / 2
    q%radius = (ln_k(n) - ln_k(1)) / 2
    per_radius = 1 / q%radius
    middle = [scalar((n + 1) / 2), tensor((n + 1) / 2)]
    moments = 0
    sums = 0
    do i = 1, n
      x = (ln_k(i) - q%centre) * per_radius
      powers(0:3) = abs(ln_k(min(i + 1, n)) - ln_k(max(i - 1, 1))) * [1.0_wp, x, x**2, x**3]
      powers(4:7) = powers(0:3) * x**4
      powers(8:11) = powers(4:7) * x**4
      moments = moments + powers
      sums(:, 1) = sums(:, 1) + powers(0:5) * (scalar(i) - middle(1))
      sums(:, 2) = sums(:, 2) + powers(0:5) * (tensor(i) - middle(2))
    end do
    ! Gauss-Jordan elimination of the normal equations, which are positive definite.
    do j = 0, 5
      rows(0:5, j) = moments(j:j + 5)
      rows(6:7, j) = sums(j, :)
    end do
    do j = 0, 5
      rows(:, j) = rows(:, j) * (1 / rows(j, j))
      do i = 0, 5
        if (i /= j) rows(:, i) = rows(:, i) - rows(j, i) * rows(:, j)
      end do
    end do
    q%terms = rows(6:7, :)
    q%terms(:, 0) = q%terms(:, 0) + middle
  end function fit_quintic

  !> ln P_zeta at `ln_k`, and its derivative.
  pure subroutine scalar_at(q, ln_k, ln_P, slope)
    type(quintic), intent(in) :: q
    real(wp), intent(in) :: ln_k
    real(wp), intent(out) :: ln_P, slope
    real(wp) :: x, per_radius

    per_radius = 1 / q%radius
    x = (ln_k - q%centre) * per_radius
    associate (c => q%terms(1, :))  ! numbered from 1 here
      ln_P = c(1) + x * (c(2) + x * (c(3) + x * (c(4) + x * (c(5) + x * c(6)))))
      slope = (c(2) + x * (2 * c(3) + x * (3 * c(4) + x * (4 * c(5) + x * 5 * c(6))))) * per_radius
    end associate
  end subroutine scalar_at

  !> The Taylor coefficients about `ln_k`.
  pure function taylor(q, ln_k) result(c)
    type(quintic), intent(in) :: q
    real(wp), intent(in) :: ln_k
    real(wp) :: c(2, 0:5), x, per_radius, unit
    integer :: i, j

    per_radius = 1 / q%radius
    x = (ln_k - q%centre) * per_radius
    c = q%terms
    unit = 1
    do i = 0, 5
      do j = 4, i, -1
        c(:, j) = c(:, j) + x * c(:, j + 1)
      end do
      c(:, i) = c(:, i) * unit
      unit = unit * per_radius
    end do
  end function taylor

  !> The largest distance of ln P_zeta from its quintic. NaN anywhere makes the quintic, and so this, NaN.
  pure real(wp) function largest_residual(q, ln_k, scalar) result(largest)
    type(quintic), intent(in) :: q
    real(wp), intent(in) :: ln_k(:), scalar(:)
    real(wp) :: x, per_radius
    integer :: i

    per_radius = 1 / q%radius
    largest = 0
    associate (c => q%terms(1, :))  ! numbered from 1 here
      do i = 1, size(ln_k)
        x = (ln_k(i) - q%centre) * per_radius
        largest = max(largest, abs(c(1) + x * (c(2) + x * (c(3) + x * (c(4) + x * (c(5) + x * c(6))))) - scalar(i)))
      end do
      largest = largest + 0 * c(1)
    end associate
  end function largest_residual

end module aspic_polynomial
