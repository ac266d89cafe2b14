!> Finds, for a block of parameter values, the stretch of the potential on which inflation takes place.
module aspic_branch
  use aspic_kinds, only: wp, lanes, finite, nan
  use aspic_machine, only: machine, get, has, put, run, run_at
  use aspic_model, only: ANCHOR, DECLARED, DSTEEPNESS, EARLIEST, EPS1, FIELD, FIELD_IN, FIRST, FROM_FIELD, HUMP, &
                         INVERSE, LAST, LN_V, ORIGIN, PROBE, RATE, SCAN_FROM, SETUP, STEEPNESS, STEP, &
                         TO_FIELD, UNIQUE, VALID
  use aspic_roots, only: root_search, begin_search, refine
  use aspic_scan, only: stretch, survey, no_jumps, scan_interval
  use aspic_status, only: flag, INVALID_PARAMETERS, NO_END, NO_INFLATION, NONPOSITIVE_POTENTIAL, OFF_BRANCH, OK, &
                          SEVERAL_BRANCHES, UNRESOLVED
  implicit none (type, external)
  private
  public :: workspace, branch, set_parameters, find_branch, confine, list_branches, to_variable, field_at
  public :: shadow_failures, spread_lane, scan_lane, edge, choose_before

  type :: workspace
    type(machine) :: block  !< one point a lane
    type(machine) :: grid  !< one point in every lane, for scans
    integer :: points  !< the lanes after these repeat the last point
    logical :: outline = .false.  !< whether the scans serve the exact solver
  end type workspace

  !> The edges in time order, in the model's variable.
  type :: branch
    real(wp) :: first(lanes), last(lanes)
    real(wp) :: jumps(lanes, 2)  !< as in a stretch
  end type branch

contains

  subroutine set_parameters(m, parameters, status)
    type(machine), intent(inout) :: m
    real(wp), intent(in) :: parameters(:, :)
    integer, intent(inout) :: status(lanes)
    integer :: k

    do k = 1, m%model%parameters
      m%r(1:lanes, k) = parameters(:, k)
    end do
    call run(m, SETUP)
    call flag(status, .not. get(m, VALID) > 0, INVALID_PARAMETERS)
  end subroutine set_parameters

  !> Let the lanes that have failed repeat one that has not, in `a` and `b` too:
  !> a NaN sends exp and log down a slow scalar path.
  subroutine shadow_failures(m, status, a, b)
    type(machine), intent(inout) :: m
    integer, intent(in) :: status(lanes)
    real(wp), intent(inout) :: a(lanes), b(lanes)
    integer :: live, k

    if (count(status /= OK) == 0 .or. count(status == OK) == 0) return
    live = findloc(status, OK, dim=1)
    a = merge(a, a(live), status == OK)
    b = merge(b, b(live), status == OK)
    do k = 1, m%model%settled
      m%r(1:lanes, k) = merge(m%r(1:lanes, k), m%r(live, k), status == OK)
    end do
  end subroutine shadow_failures

  function to_variable(m, x) result(u)
    type(machine), intent(inout) :: m
    real(wp), intent(in) :: x(lanes)
    real(wp) :: u(lanes)
    call put(m, FIELD_IN, x)
    call run(m, FROM_FIELD)
    u = get(m, INVERSE)
  end function to_variable

  function field_at(m, u) result(x)
    type(machine), intent(inout) :: m
    real(wp), intent(in) :: u(lanes)
    real(wp) :: x(lanes)
    call run_at(m, TO_FIELD, u)
    x = get(m, FIELD)
  end function field_at

  !> The branch that holds `through` if that is given, and otherwise the model's own. With `must_end`, only stretches
  !> that end at eps1 = 1 count; or else `through` is a stated end, which moves back to eps1 = 1 if that comes first.
  subroutine find_branch(w, must_end, b, status, through)
    type(workspace), intent(inout) :: w
    logical, intent(in) :: must_end
    type(branch), intent(out) :: b
    integer, intent(inout) :: status(lanes)
    real(wp), intent(inout), optional :: through(lanes)
    logical :: past(lanes)

    if (has(w%block, HUMP)) then
      call put(w%block, ORIGIN, spread(nan, 1, lanes))
      if (present(through)) call put(w%block, ORIGIN, through)
      call run(w%block, ANCHOR)
    end if
    b%first = get(w%block, FIRST)
    b%last = get(w%block, LAST)
    b%jumps(:, 1) = no_jumps(1)
    b%jumps(:, 2) = no_jumps(2)
    call flag(status, .not. abs(b%first - b%last) > 0, NO_INFLATION)
    if (w%block%model%search /= DECLARED) call search(w, must_end, b, status, through)
    if (.not. present(through)) return
    past = must_end .and. sign(1.0_wp, b%last - b%first) * (through - b%last) > 0
    if (any(past)) then
      call run_at(w%block, STEP, through)  ! a positive V that rises again is another slope
      past = past .and. .not. (finite(get(w%block, LN_V)) .and. (b%last - through) * get(w%block, RATE) < 0)
      call run_at(w%block, STEP, b%last)
      through = merge(b%last, through, past .and. abs(get(w%block, EPS1) - 1) < 1e-3_wp)
    end if
    call confine(b, through, status)
  end subroutine find_branch

  !> Refuse points off the branch, and move onto an edge those that miss it only by rounding.
  pure subroutine confine(b, u, status)
    type(branch), intent(in) :: b
    real(wp), intent(inout) :: u(lanes)
    integer, intent(inout) :: status(lanes)
    real(wp) :: nearest_inside(lanes)

    nearest_inside = max(min(b%first, b%last), min(max(b%first, b%last), u))
    call flag(status, .not. (nearest_inside >= u .and. nearest_inside <= u &
                             .or. abs(nearest_inside - u) <= 1e-11_wp * abs(nearest_inside) + 2e-14_wp), OFF_BRANCH)
    u = nearest_inside
  end subroutine confine

  subroutine search(w, must_end, b, status, through)
    type(workspace), intent(inout) :: w
    logical, intent(in) :: must_end
    type(branch), intent(inout) :: b
    integer, intent(inout) :: status(lanes)
    real(wp), intent(inout), optional :: through(lanes)
    type(survey) :: s
    type(stretch) :: chosen(lanes)
    real(wp) :: y(lanes), low(lanes), high(lanes), lower(lanes), upper(lanes)
    integer :: i, slope

    if (present(through)) then
      call confine(b, through, status)
      call run_at(w%block, PROBE, through)
      y = get(w%block, STEEPNESS)
    end if
    low = min(get(w%block, SCAN_FROM), b%last)
    high = max(get(w%block, SCAN_FROM), b%last)
    chosen = stretch(nan, nan, 1, .false., no_jumps)
    do i = 1, w%points
      if (status(i) /= OK) cycle
      call scan_lane(w, i, s, through)
      slope = merge(1, -1, b%first(i) > b%last(i))
      if (w%block%model%search == UNIQUE) slope = 0
      if (present(through)) then
        call choose_holder(s, max(low(i), min(high(i), through(i))), y(i), slope, chosen(i), status(i))
        if (must_end .and. status(i) == OFF_BRANCH) call choose_before(s, through(i), y(i), chosen(i), status(i))
      else
        call choose(s, w%block%model%search, slope, must_end, chosen(i), status(i))
      end if
    end do
    chosen(w%points + 1:) = chosen(w%points)
    status(w%points + 1:) = status(w%points)
    lower = edge(w%block, chosen, 1)
    upper = edge(w%block, chosen, 2)
    call flag(status, .not. upper > lower, UNRESOLVED)
    b%jumps(:, 1) = chosen%jumps(1)
    b%jumps(:, 2) = chosen%jumps(2)
    b%last = merge(lower, upper, chosen%slope > 0)
    upper = merge(upper, lower, chosen%slope > 0)
    ! Between its declared start and the point where the scan begins, a model is known to inflate.
    b%first = merge(b%first, upper, abs(upper - get(w%block, SCAN_FROM)) <= 0)
  end subroutine search

  !> Give the whole grid the parameters of one lane.
  subroutine spread_lane(w, lane)
    type(workspace), intent(inout) :: w
    integer, intent(in) :: lane
    integer :: k

    do k = 1, w%block%model%settled
      w%grid%r(1:lanes, k) = w%block%r(lane, k)
    end do
  end subroutine spread_lane

  subroutine scan_lane(w, lane, s, centres)
    type(workspace), intent(inout) :: w
    integer, intent(in) :: lane
    type(survey), intent(inout) :: s
    real(wp), intent(in), optional :: centres(lanes)

    call spread_lane(w, lane)
    associate (a => w%block%r(lane, w%block%model%place(SCAN_FROM)), b => w%block%r(lane, w%block%model%place(LAST)))
      if (present(centres)) call scan_interval(w%grid, min(a, b), max(a, b), w%outline, s, centres(lane))
      if (.not. present(centres)) call scan_interval(w%grid, min(a, b), max(a, b), w%outline, s)
    end associate
  end subroutine scan_lane

  !> `slope` is the sign of V' that the model asks for, or 0 for either.
  pure subroutine choose(s, rule, slope, must_end, chosen, status)
    type(survey), intent(in) :: s
    integer, intent(in) :: rule, slope
    logical, intent(in) :: must_end
    type(stretch), intent(inout) :: chosen
    integer, intent(inout) :: status
    logical :: downhill(s%count), fits(s%count), highest

    downhill = s%stretches(:s%count)%slope /= -slope
    fits = downhill .and. (s%stretches(:s%count)%ends .or. .not. must_end)
    highest = (rule == EARLIEST) .eqv. (slope > 0)
    if (rule == UNIQUE .and. (count(fits) > 1 .or. s%abandoned)) then
      status = SEVERAL_BRANCHES
    else if (s%abandoned .and. (highest .or. .not. any(fits))) then
      status = UNRESOLVED
    else if (any(fits)) then
      chosen = s%stretches(findloc(fits, .true., dim=1, back=highest))
    else if (any(downhill)) then
      status = NO_END
    else
      status = merge(NO_INFLATION, NONPOSITIVE_POTENTIAL, s%positive)
    end if
  end subroutine choose

  !> The stretch around `u`, where the steepness is `y`.
  pure subroutine choose_holder(s, u, y, slope, chosen, status)
    type(survey), intent(in) :: s
    real(wp), intent(in) :: u, y
    integer, intent(in) :: slope
    type(stretch), intent(inout) :: chosen
    integer, intent(inout) :: status
    logical :: holds(s%count)

    associate (it => s%stretches(:s%count))
      holds = u >= it%outside(1) .and. u <= it%outside(2) .and. it%slope /= -slope
      ! The two sides of a hilltop share a cell of the scan.
      if (count(holds) > 1) holds = holds .and. .not. it%slope * y < 0
    end associate
    if (any(holds)) then
      chosen = s%stretches(findloc(holds, .true., dim=1))
      return
    end if
    status = merge(OFF_BRANCH, NONPOSITIVE_POTENTIAL, s%positive)
    if (abs(y) < 1 .and. .not. slope * y < 0) status = UNRESOLVED
    if (s%abandoned .and. u > s%reached .and. slope == 0) status = SEVERAL_BRANCHES
  end subroutine choose_holder

  !> The nearest stretch that ends on its way to a stated end `u`, where the potential is too steep to inflate, or is
  !> not positive. `y` is the steepness there. If there is none, the status stays as it is.
  pure subroutine choose_before(s, u, y, chosen, status)
    type(survey), intent(in) :: s
    real(wp), intent(in) :: u, y
    type(stretch), intent(inout) :: chosen
    integer, intent(inout) :: status
    real(wp) :: distance(s%count)
    integer :: k

    associate (it => s%stretches(:s%count))
      distance = merge(it%inside(1) - u, u - it%inside(2), it%slope > 0)
      k = minloc(distance, dim=1, mask=it%ends .and. distance > 0 .and. .not. it%slope * y < 0)
    end associate
    if (k == 0) return
    chosen = s%stretches(k)
    status = OK
  end subroutine choose_before

  !> Where, on one side of each stretch, eps1 reaches 1, V turns, or V stops being positive and defined.
  function edge(m, stretches, side) result(u)
    type(machine), intent(inout) :: m
    type(stretch), intent(in) :: stretches(lanes)
    integer, intent(in) :: side
    real(wp) :: u(lanes), y(lanes), dy(lanes), inside(lanes), outside(lanes)
    type(root_search) :: s

    inside = stretches%inside(side)
    outside = stretches%outside(side)
    u = outside
    if (.not. any(abs(outside - inside) > 0)) return
    call begin_search(s, inside, outside, spread(nan, 1, lanes))
    do while (.not. s%done)
      call run_at(m, PROBE, s%u)
      y = stretches%slope * get(m, STEEPNESS)
      dy = stretches%slope * get(m, DSTEEPNESS)
      ! Negative for 0 < y < 1 alone, and nearly linear both at a hilltop and next to a zero of V.
      call refine(s, merge(1 - 1 / y, -y, y > 0.5_wp), merge(dy / y**2, -dy, y > 0.5_wp))
    end do
    ! Newton's method may not converge on a very flat hilltop, whose place hardly matters.
    u = merge(merge(s%u, inside, finite(s%u)), outside, abs(outside - inside) > 0)
  end function edge

  !> A point inside each of the first stretches that the model could mean, then NaN.
  subroutine list_branches(w, must_end, inside, centres)
    type(workspace), intent(inout) :: w
    logical, intent(in) :: must_end
    real(wp), intent(out) :: inside(:, :)
    real(wp), intent(in), optional :: centres(lanes)  !< points around which to look closely
    type(survey) :: s
    integer :: i, k, found

    inside = nan
    do i = 1, w%points
      call scan_lane(w, i, s, centres)
      found = 0
      do k = 1, s%count
        if (found == size(inside, 2) .or. must_end .and. .not. s%stretches(k)%ends) cycle
        found = found + 1
        inside(i, found) = interior(s%stretches(k)%inside(1), s%stretches(k)%inside(2))
      end do
    end do
  end subroutine list_branches

  pure real(wp) function interior(low, high)
    real(wp), intent(in) :: low, high
    if (finite(low) .and. finite(high)) then
      interior = (low + high) / 2
    else
      interior = merge(low, merge(high, 0.0_wp, finite(high)), finite(low))
    end if
  end function interior

end module aspic_branch
