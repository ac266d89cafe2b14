!> Rolls a block of fields from their starts to the end of inflation, with no slow-roll approximation.
module aspic_background
  use aspic_kinds, only: wp, lanes, finite, infinity
  use aspic_machine, only: machine, get, has, run_at
  use aspic_model, only: DETAIL, FINE_MOTION, FORCE, LN_V, MOTION, POSITIVE, STRETCH, TERRAIN
  use aspic_radau, only: stage, collocate, cubic, cumulative, stage_at
  use aspic_scan, only: is_jump
  use aspic_status, only: JUMP, NO_END, OK, TRAPPED, UNRESOLVED
  use aspic_trajectory, only: node, trajectory, finish, make_room
  implicit none (type, external)
  private
  public :: release, accuracy, roll

  !> Where, and how, each field sets out.
  type :: release
    real(wp), dimension(lanes) :: u, speed
    real(wp) :: way(lanes)  !< the sign of du/dN
    real(wp) :: u_end(lanes)  !< x_end if `stops`; otherwise where slow roll would end
    logical :: stops
    real(wp) :: creep(lanes)  !< the distance to x_end, where u is too coarse to hold it; otherwise 0
    real(wp) :: fine_efolds(lanes)  !< after so many e-folds, steps may grow too long for a spectrum
    real(wp) :: care(lanes)  !< a factor on the errors that a step may have
  end type release

  !> The largest cubic terms that a step may have, in dN/du and in the acceleration; and its largest length, in
  !> units of the formula's own shortest scale.
  type :: accuracy
    real(wp) :: pace, acceleration, detail
  end type accuracy

  type :: state
    real(wp), dimension(lanes) :: u, speed, N, ln_H, force, stretch, fastest
    real(wp) :: growth(lanes)  !< d ln(speed) / d|u|
    real(wp) :: left(lanes)  !< the distance to x_end
    real(wp) :: width(lanes)  !< of the next step
    real(wp) :: going(lanes)  !< 1 or 0
  end type state

  !> At the default tolerance. A declared branch has no fine detail, so there a long walk means that rounding has
  !> taken over.
  integer, parameter :: most_steps = 65000, most_declared_steps = 5000
  !> In e-folds: the longest step among observed scales; the shortest that a formula's own scales can ask for; and
  !> the time after which inflation is taken not to end.
  real(wp), parameter :: longest = 4, shortest = 1e-13_wp, endless = 1e7_wp
  !> Over |u|, the narrowest feature that steps resolve. The stages of a shorter step would be too coarsely rounded.
  real(wp), parameter :: narrowest = 2e-12_wp

contains

  !> Fill the trajectories of the lanes whose status is OK, or give them another status.
  subroutine roll(m, start, limits, t, status)
    type(machine), intent(inout) :: m
    type(release), intent(in) :: start
    type(accuracy), intent(in) :: limits
    type(trajectory), intent(inout) :: t(lanes)
    integer, intent(inout) :: status(lanes)
    type(state) :: now
    type(stage) :: s(0:3)
    real(wp), dimension(lanes) :: badness, detail_now, detail_there, overreach
    real(wp) :: pace(lanes, 0:3)
    integer :: steps

    call begin(m, start, now, t, status)
    detail_now = 0
    detail_there = 0
    if (has(m, DETAIL)) then
      call run_at(m, FINE_MOTION, now%u)
      detail_now = get(m, DETAIL)
    end if
    do steps = 1, nint(merge(most_steps, most_declared_steps, has(m, DETAIL)) / (2 * limits%detail))
      if (count(now%going > 0) == 0) return
      call limit_width(now, start, limits, detail_now)
      call attempt(m, now, start, limits, s, pace, badness)
      if (has(m, DETAIL)) detail_there = get(m, DETAIL)
      badness = merge(badness, 1e9_wp, now%going > 0)
      overreach = merge(now%width * detail_now - 1.01_wp * limits%detail, 0.0_wp, badness <= 1)
      if (count(overreach > 0) > 0) call stop_at_jumps(m, now, start, overreach > 0, status)
      call advance(now, start, s, pace, badness, t)
      detail_now = merge(detail_there, detail_now, badness <= 1)
      now%width = now%width * max(0.25_wp, min(2.5_wp, 0.85_wp / sqrt(sqrt(badness + 1e-9_wp))))
      call stop_finished(now, start, detail_now, t, status)
    end do
    where (now%going > 0) status = UNRESOLVED
  end subroutine roll

  subroutine begin(m, start, now, t, status)
    type(machine), intent(inout) :: m
    type(release), intent(in) :: start
    type(state), intent(out) :: now
    type(trajectory), intent(inout) :: t(lanes)
    integer, intent(inout) :: status(lanes)
    real(wp), dimension(lanes) :: eps1, ln_eps1, ln_H
    integer :: i

    call run_at(m, TERRAIN, start%u)
    now%u = start%u
    now%speed = start%speed
    now%fastest = start%speed
    now%N = 0
    now%ln_H = 0
    now%force = -start%way * get(m, FORCE)
    now%stretch = get(m, STRETCH)
    eps1 = now%speed**2 / 2
    ln_eps1 = log(eps1)
    ln_H = (get(m, LN_V) - log(3 - eps1)) / 2
    now%growth = (3 - eps1) * (now%force / now%speed - now%stretch) / now%speed
    now%width = now%speed / now%stretch
    now%left = infinity
    if (start%stops) now%left = merge(start%creep, abs(start%u_end - now%u), start%creep > 0)
    where (status == OK .and. .not. (finite(ln_H + ln_eps1 + now%growth) .and. now%width > 0)) status = UNRESOLVED
    now%going = merge(1, 0, status == OK)
    do i = 1, lanes
      if (status(i) /= OK) cycle
      t(i)%steps = 0
      call make_room(t(i))
      t(i)%way = start%way(i)
      t(i)%ln_H_start = ln_H(i)
      t(i)%nodes(0) = node(0.0_wp, 0.0_wp, ln_eps1(i), eps1(i), 2 * now%growth(i) * now%width(i), 1 / now%width(i))
    end do
  end subroutine begin

  pure subroutine limit_width(now, start, limits, detail)
    type(state), intent(inout) :: now
    type(release), intent(in) :: start
    type(accuracy), intent(in) :: limits
    real(wp), intent(in) :: detail(lanes)
    real(wp), dimension(lanes) :: efold

    efold = now%speed / now%stretch
    now%width = min(now%width, efold * (longest + 0.2_wp * max(0.0_wp, now%N - start%fine_efolds)))
    now%width = merge(max(limits%detail / detail, min(now%width, max(shortest * efold, narrowest * abs(now%u)))), &
                      now%width, now%width * detail > limits%detail)
    ! Two like steps reach x_end, rather than a long one and a sliver.
    now%width = merge(now%left, min(now%width, now%left / 2), now%left <= now%width)
    now%width = merge(now%width, 0.0_wp, now%going > 0)
  end subroutine limit_width

  !> Take a step. It is good enough where `badness` is at most 1. `pace` is dN/d|u| times its width.
  subroutine attempt(m, now, start, limits, s, pace, badness)
    type(machine), intent(inout) :: m
    type(state), intent(in) :: now
    type(release), intent(in) :: start
    type(accuracy), intent(in) :: limits
    type(stage), intent(out) :: s(0:3)
    real(wp), intent(out) :: pace(lanes, 0:3), badness(lanes)
    real(wp), dimension(lanes) :: slowness, per_stretch, per_force, unsettled, noise, a1, a2, a3
    integer :: j

    slowness = 1 / now%speed
    per_stretch = now%width * slowness
    per_force = -start%way * per_stretch * slowness
    s(0)%acceleration = now%growth * now%width
    pace(:, 0) = now%stretch * per_stretch
    do j = 1, 3
      call run_at(m, merge(FINE_MOTION, MOTION, j == 3), now%u + start%way * stage_at(j) * now%width)
      s(j)%force = per_force * get(m, FORCE)
      s(j)%stretch = per_stretch * get(m, STRETCH)
    end do
    call collocate(s, now%speed**2 / 2, unsettled)
    do j = 1, 3
      pace(:, j) = s(j)%stretch / s(j)%speed
    end do
    ! The stages are rounded to doubles, and no shorter step mends the noise that this brings.
    noise = 400 * epsilon(noise) * abs(now%u * now%growth)
    call cubic(s(0)%acceleration, s(1)%acceleration, s(2)%acceleration, s(3)%acceleration, a1, a2, a3)
    badness = (abs(a3) / (1 + pace(:, 0) / 6) + 100 * unsettled) / (start%care * limits%acceleration + noise)
    call cubic(pace(:, 0), pace(:, 1), pace(:, 2), pace(:, 3), a1, a2, a3)
    badness = badness + abs(a3) / ((limits%pace + noise) * sqrt(pace(:, 0) + 1e-300_wp))
    ! The comparison is false for NaN too.
    badness = merge(badness, 1e9_wp, badness < 1e9_wp)
    badness = merge(badness, 1e9_wp, min(s(1)%speed, s(2)%speed, s(3)%speed) > 0.1_wp)
    badness = merge(badness, 1e9_wp, get(m, POSITIVE) > 0)
    badness = merge(badness, max(badness, 16.0_wp), (now%speed * s(3)%speed)**2 < 3)
    ! Where eps1 passes 1 only briefly, a step must end there.
    badness = merge(max(badness, 16.0_wp), badness, min((now%speed * max(s(1)%speed, s(2)%speed))**2 - 2, &
                                                        2 - (now%speed * s(3)%speed)**2) > 0)
  end subroutine attempt

  !> Where a step `is_blind`, because a feature is too narrow to resolve, make sure that V does not jump in it.
  subroutine stop_at_jumps(m, now, start, is_blind, status)
    type(machine), intent(inout) :: m
    type(state), intent(inout) :: now
    type(release), intent(in) :: start
    logical, intent(in) :: is_blind(lanes)
    integer, intent(inout) :: status(lanes)
    real(wp), dimension(lanes) :: before, allowed

    call run_at(m, TERRAIN, now%u)
    before = get(m, LN_V)
    call run_at(m, TERRAIN, now%u + start%way * now%width)
    ! A jump of ln V changes eps1 by three times as much.
    allowed = 4 * now%width * max(abs(now%force), abs(get(m, FORCE))) + 1e-6_wp * now%speed**2
    where (is_blind .and. is_jump(before, get(m, LN_V), allowed))
      status = JUMP
      now%going = 0
    end where
  end subroutine stop_at_jumps

  !> Record the steps that are accepted, and move to their ends.
  subroutine advance(now, start, s, pace, badness, t)
    type(state), intent(inout) :: now
    type(release), intent(in) :: start
    type(stage), intent(in) :: s(0:3)
    real(wp), intent(in) :: pace(lanes, 0:3), badness(lanes)
    type(trajectory), intent(inout) :: t(lanes)
    real(wp), dimension(lanes, 3) :: N, ln_H, eps1, ln_eps1, eps2
    real(wp) :: per_width(lanes)
    integer :: i, j

    per_width = 1 / now%width
    do j = 1, 3
      eps1(:, j) = merge((now%speed * s(j)%speed)**2 / 2, 1.0_wp, badness <= 1)
      ln_eps1(:, j) = log(eps1(:, j))
      eps2(:, j) = 2 * s(j)%acceleration / (s(j)%stretch + 1e-300_wp)
    end do
    do j = 1, 3
      N(:, j) = now%N + (cumulative(j, 1) * pace(:, 1) + cumulative(j, 2) * pace(:, 2) + cumulative(j, 3) * pace(:, 3))
      ln_H(:, j) = now%ln_H - (cumulative(j, 1) * (pace(:, 1) * eps1(:, 1)) &
                               + cumulative(j, 2) * (pace(:, 2) * eps1(:, 2)) &
                               + cumulative(j, 3) * (pace(:, 3) * eps1(:, 3)))
    end do
    do i = 1, lanes
      if (badness(i) > 1) cycle
      if (t(i)%steps == size(t(i)%u)) call make_room(t(i))
      do j = 1, 3
        t(i)%nodes(3 * t(i)%steps + j) = node(N(i, j), ln_H(i, j), ln_eps1(i, j), eps1(i, j), eps2(i, j), &
                                              pace(i, j) * per_width(i))
      end do
      t(i)%steps = t(i)%steps + 1
      t(i)%u(t(i)%steps) = now%u(i)
      t(i)%width(t(i)%steps) = now%width(i)
    end do
    call take(now%N, N(:, 3))
    call take(now%ln_H, ln_H(:, 3))
    call take(now%stretch, s(3)%stretch * now%speed * per_width)
    call take(now%force, s(3)%force * now%speed * (now%speed * per_width))
    call take(now%growth, s(3)%acceleration / s(3)%speed * per_width)
    call take(now%speed, now%speed * s(3)%speed)
    call take(now%u, now%u + start%way * now%width)
    if (start%stops) call take(now%left, merge(now%left - now%width, abs(start%u_end - now%u), &
                                               start%creep > 0 .or. now%left <= now%width))
    now%fastest = max(now%fastest, now%speed)

  contains

    pure subroutine take(old, new)
      real(wp), intent(inout) :: old(lanes)
      real(wp), intent(in) :: new(lanes)
      old = merge(new, old, badness <= 1)
    end subroutine take

  end subroutine advance

  !> Stop the fields for which inflation has ended, or never will.
  pure subroutine stop_finished(now, start, detail, t, status)
    type(state), intent(inout) :: now
    type(release), intent(in) :: start
    real(wp), intent(in) :: detail(lanes)
    type(trajectory), intent(inout) :: t(lanes)
    integer, intent(inout) :: status(lanes)
    real(wp), dimension(lanes) :: stalled, halted, passed, fading, event
    integer :: i

    stalled = merge(-1.0_wp, 4 * epsilon(stalled) * max(abs(now%u), min(abs(start%u), 1e-3_wp * abs(start%u_end))) &
                    + 1e-290_wp - min(now%width, now%left), start%creep > 0 .or. now%left <= now%width)
    ! Uphill, the field stops within a small part of an e-fold, and of the width of any feature.
    halted = min(-1e-4_wp * now%force - now%speed * now%stretch, -0.03_wp * now%force - now%speed**2 * detail)
    passed = start%way * (now%u - start%u_end)
    fading = max(now%N - endless, min(passed, 1e-4_wp * now%fastest - now%speed))
    event = merge(max(stalled, halted, fading, now%speed**2 - 2, merge(1.0_wp, 0.0_wp, now%left <= 0)), 0.0_wp, &
                  now%going > 0)
    if (count(event > 0) == 0) return
    do i = 1, lanes
      if (.not. event(i) > 0) cycle
      now%going(i) = 0
      if (t(i)%steps == 0) then
        status(i) = UNRESOLVED
      else if (now%left(i) <= 0 .and. now%speed(i)**2 < 2.002_wp) then
        call finish(t(i))
        t(i)%u_end = start%u_end(i)
      else if (now%speed(i)**2 > 2 .or. stalled(i) > 0 .and. now%force(i) > 2 * now%stretch(i)) then
        ! In the second case V falls to zero within a rounding error of u. That takes no time, and conserves H.
        call finish(t(i))
      else if (passed(i) > 0 .or. fading(i) > 0) then
        status(i) = NO_END
      else
        status(i) = merge(TRAPPED, UNRESOLVED, halted(i) > 0 .or. now%speed(i) < 1e-3_wp * now%fastest(i))
      end if
    end do
  end subroutine stop_finished

end module aspic_background
