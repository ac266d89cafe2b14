!> The exact background of one point, as the integrator left it, and its values between the nodes.
module aspic_trajectory
  use aspic_kinds, only: wp
  use aspic_radau, only: cubic
  implicit none (type, external)
  private
  public :: node, trajectory, segment, make_room, segment_of, value_at, variable_at, find_time, finish
  public :: BY_EFOLDS, BY_SCALE

  !> N and ln H count from the start, so that N + ln_H is ln(aH), the ln k that crosses the Hubble radius.
  type :: node
    real(wp) :: N, ln_H, ln_eps1, eps1, eps2
    real(wp) :: pace  !< dN/d|u|
  end type node

  !> Step j runs from node 3j - 3, where the variable is u(j), to node 3j.
  type :: trajectory
    type(node), allocatable :: nodes(:)
    real(wp), allocatable :: u(:), width(:)
    integer :: steps
    real(wp) :: way  !< the sign of du/dN
    real(wp) :: ln_H_start  !< for M**4 = 1
    type(node) :: last  !< the end of inflation
    real(wp) :: u_end
    real(wp) :: share  !< the part of the last step that comes before the end
    real(wp) :: ln_frame  !< ln Omega**4 at the end
    real(wp) :: wiggle  !< how far eps2 moves to and fro, before the last few e-folds
    logical :: brakes  !< whether eps1 anywhere falls faster than 1/a
  end type trajectory

  !> One step: N, ln H and ln eps1 as quartics in the share of it that has passed.
  type :: segment
    real(wp) :: terms(3, 0:4)
  end type segment

  enum, bind(c)
    enumerator :: BY_EFOLDS = 0, BY_SCALE
  end enum

contains

  !> Make sure that one more step fits.
  pure subroutine make_room(t)
    type(trajectory), intent(inout) :: t
    type(node), allocatable :: nodes(:)

    if (.not. allocated(t%u)) allocate (t%nodes(0:3 * 64), t%u(64), t%width(64))
    if (t%steps < size(t%u)) return
    allocate (nodes(0:6 * t%steps))
    nodes(:3 * t%steps) = t%nodes
    call move_alloc(nodes, t%nodes)
    call double(t%u)
    call double(t%width)

  contains

    pure subroutine double(values)
      real(wp), allocatable, intent(inout) :: values(:)
      real(wp), allocatable :: longer(:)
      allocate (longer(2 * size(values)))
      longer(:size(values)) = values
      call move_alloc(longer, values)
    end subroutine double

  end subroutine make_room

  pure type(segment) function segment_of(t, step) result(s)
    type(trajectory), intent(in) :: t
    integer, intent(in) :: step
    real(wp) :: rates(3, 0:3), a1(3), a2(3), a3(3)
    integer :: j

    do j = 0, 3
      associate (it => t%nodes(3 * step - 3 + j))
        rates(:, j) = it%pace * t%width(step) * [1.0_wp, -it%eps1, it%eps2]
      end associate
    end do
    call cubic(rates(:, 0), rates(:, 1), rates(:, 2), rates(:, 3), a1, a2, a3)
    associate (it => t%nodes(3 * step - 3))
      s%terms(:, 0) = [it%N, it%ln_H, it%ln_eps1]
    end associate
    s%terms(:, 1) = rates(:, 0)
    s%terms(:, 2) = a1 / 2
    s%terms(:, 3) = a2 * (1 / 3.0_wp)
    s%terms(:, 4) = a3 / 4
  end function segment_of

  !> N, ln H and ln eps1 at the share `x` of a segment, and their derivatives with respect to it.
  pure subroutine value_at(s, x, values, rates)
    type(segment), intent(in) :: s
    real(wp), intent(in) :: x
    real(wp), intent(out) :: values(3), rates(3)
    associate (c => s%terms)
      values = c(:, 0) + x * (c(:, 1) + x * (c(:, 2) + x * (c(:, 3) + x * c(:, 4))))
      rates = c(:, 1) + x * (2 * c(:, 2) + x * (3 * c(:, 3) + x * 4 * c(:, 4)))
    end associate
  end subroutine value_at

  pure real(wp) function variable_at(t, step, x) result(u)
    type(trajectory), intent(in) :: t
    integer, intent(in) :: step
    real(wp), intent(in) :: x
    u = t%u(step) + t%way * x * t%width(step)
  end function variable_at

  !> The moment at which N, or N + ln H, has the value `time`: its node, the variable, and d(eps2)/dN.
  pure subroutine find_time(t, clock, time, found, u, eps2_rate)
    type(trajectory), intent(in) :: t
    integer, intent(in) :: clock
    real(wp), intent(in) :: time
    type(node), intent(out) :: found
    real(wp), intent(out) :: u, eps2_rate
    type(segment) :: s
    real(wp) :: x, values(3), rates(3), bends(3)
    integer :: low, step, middle, round

    low = 0
    step = t%steps
    do while (step - low > 1)
      middle = (low + step) / 2
      if (reading(t%nodes(3 * middle)) < time) then
        low = middle
      else
        step = middle
      end if
    end do
    s = segment_of(t, step)
    x = (time - reading(t%nodes(3 * low))) / (reading(t%nodes(3 * step)) - reading(t%nodes(3 * low)))
    do round = 1, 3
      call value_at(s, x, values, rates)
      x = x + (time - values(1) - clock * values(2)) / (rates(1) + clock * rates(2))
    end do
    call value_at(s, x, values, rates)
    found = node(values(1), values(2), values(3), exp(values(3)), rates(3) / rates(1), rates(1) / t%width(step))
    u = variable_at(t, step, x)
    bends = 2 * s%terms(:, 2) + x * (6 * s%terms(:, 3) + x * 12 * s%terms(:, 4))
    eps2_rate = (bends(3) - found%eps2 * bends(1)) / rates(1)**2

  contains

    pure real(wp) function reading(it)
      type(node), intent(in) :: it
      reading = it%N + clock * it%ln_H
    end function reading

  end subroutine find_time

  !> Set the end of inflation: where eps1 reaches 1 in the last step, or else the last node.
  pure subroutine finish(t)
    type(trajectory), intent(inout) :: t
    type(segment) :: s
    real(wp) :: values(3), rates(3), rise, fall
    integer :: round, j

    t%last = t%nodes(3 * t%steps)
    t%share = 1
    if (t%last%eps1 > 1) then
      s = segment_of(t, t%steps)
      t%share = s%terms(3, 0) / (s%terms(3, 0) - t%last%ln_eps1)
      do round = 1, 3
        call value_at(s, t%share, values, rates)
        t%share = max(0.0_wp, min(1.0_wp, t%share - values(3) / rates(3)))
      end do
      call value_at(s, t%share, values, rates)
      t%last = node(values(1), values(2), 0.0_wp, 1.0_wp, t%last%eps2, t%last%pace)
    end if
    t%u_end = variable_at(t, t%steps, t%share)
    rise = 0
    fall = 0
    do j = 7, 3 * t%steps
      if (t%nodes(j)%N > t%last%N - 3) exit
      rise = rise + max(0.0_wp, t%nodes(j)%eps2 - t%nodes(j - 1)%eps2)
      fall = fall + max(0.0_wp, t%nodes(j - 1)%eps2 - t%nodes(j)%eps2)
    end do
    t%wiggle = min(rise, fall)
    associate (later => t%nodes(1:3 * t%steps), earlier => t%nodes(:3 * t%steps - 1))
      t%brakes = any(later%N + later%ln_eps1 < earlier%N + earlier%ln_eps1)
    end associate
  end subroutine finish

end module aspic_trajectory
