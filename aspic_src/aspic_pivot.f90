!> Solves the reheating equation: where on the potential did the pivot scale leave the Hubble radius?
module aspic_pivot
  use aspic_branch, only: branch, workspace, field_at, find_branch, set_parameters, shadow_failures, to_variable
  use aspic_kinds, only: wp, lanes, finite, nan, pi
  use aspic_machine, only: machine, get, has, run, run_at
  use aspic_march, only: goal, fast_roll, march, roughest, wanted
  use aspic_model, only: BEND, DECLARED, DERIVED_GUESS, EPS1, EPS2, EPS3, FIXED_END, FLOW, LN_M4, LN_OMEGA4, LN_V, &
                         NOISE, POTENTIAL, RATE, SETUP
  use aspic_observables, only: observables
  use aspic_path, only: path, station, begin_path
  use aspic_reheating, only: reheating, instant, is_sound, leverage, offset, N0, N_STAR, RHO_FRACTION, RHO_W
  use aspic_status, only: flag, BAD_INPUT, JUMP, NO_END, NO_INFLATION, NONPOSITIVE_POTENTIAL, OK, NO_SLOW_ROLL, &
                          REHEATING_ABOVE_END, TOO_FEW_EFOLDS, UNRESOLVED
  implicit none (type, external)
  private
  public :: predict_block, highest_reheating, check_end
  public :: solution, find_end, pivot_goal, guess_derived, improve_derived
  public :: X_END, X_STAR, DELTA_N_STAR, V_STAR, EPS1_STAR, EPS2_STAR, EPS3_STAR, N_S, TENSOR_RATIO, ALPHA_S, N_T
  public :: LN_RHO_END, LN_RHO_REH_MAX, LN_R_RAD, LN_R_REH, U_END, U_STAR, DERIVED

  !> The columns of a prediction, in the order of COLUMNS in pyaspic/results.py.
  enum, bind(c)
    enumerator :: X_END = 1, X_STAR, DELTA_N_STAR, V_STAR, EPS1_STAR, EPS2_STAR, EPS3_STAR, N_S, TENSOR_RATIO
    enumerator :: ALPHA_S, N_T, LN_RHO_END, LN_RHO_REH_MAX, LN_R_RAD, LN_R_REH, U_END, U_STAR, DERIVED
  end enum

  type :: solution
    type(path) :: path
    type(station) :: here
    real(wp), dimension(lanes) :: u, efolds, V, ln_V, eps1, eps2, eps3, ln_eps1, ln_rho_end
    real(wp) :: ln_amplitude(lanes)  !< ln(8 pi**2 P_star)
    real(wp) :: ln_end(lanes)  !< ln(9 V_end / (3 - eps1_end))
    real(wp) :: ln_frame(lanes)  !< ln Omega**4 at the end
    real(wp) :: stated_end(lanes)  !< the origin of the path, or an x_end that lies beyond it
    real(wp) :: jumps(lanes, 2)  !< those of the branch
  end type solution

contains

  subroutine predict_block(w, parameters, heat, out, status, given_end)
    type(workspace), intent(inout) :: w
    real(wp), intent(inout) :: parameters(:, :)  !< a derived one is filled in
    type(reheating), intent(inout) :: heat  !< a fraction is turned into a density
    real(wp), intent(out) :: out(lanes, DERIVED)
    integer, intent(inout) :: status(lanes)
    real(wp), intent(in), optional :: given_end(lanes)
    type(solution) :: s
    integer :: spare_status(lanes)

    call flag(status, .not. is_sound(heat%form, heat%value, heat%w, heat%P_star), BAD_INPUT)
    if (heat%form == RHO_FRACTION) then
      call solve(w, parameters, instant(heat%P_star), s, status, given_end)
      call flag(status, s%ln_rho_end < heat%floor, REHEATING_ABOVE_END)
      out(:, LN_RHO_REH_MAX) = s%ln_rho_end
      heat%value = heat%floor + heat%value * (s%ln_rho_end - heat%floor)
      call solve_again(heat, status)
    else
      call solve(w, parameters, heat, s, status, given_end)
    end if
    if (heat%form == RHO_W) then
      call flag(status, heat%value - s%ln_rho_end > 1e-7_wp + 8 * s%here%grain, REHEATING_ABOVE_END)
    end if
    out(:, U_END) = s%path%origin
    out(:, U_STAR) = s%u
    out(:, X_END) = field_at(w%block, s%path%origin)
    out(:, X_STAR) = field_at(w%block, s%u)
    out(:, DELTA_N_STAR) = s%efolds
    out(:, V_STAR) = s%V
    out(:, EPS1_STAR) = s%eps1
    out(:, EPS2_STAR) = s%eps2
    out(:, EPS3_STAR) = s%eps3
    call observables(s%eps1, s%eps2, s%eps3, out(:, N_S), out(:, TENSOR_RATIO), out(:, ALPHA_S), out(:, N_T))
    call flag(status, .not. finite(out(:, N_S) + out(:, TENSOR_RATIO) + out(:, X_STAR)), UNRESOLVED)
    out(:, LN_RHO_END) = s%ln_rho_end
    out(:, LN_R_RAD) = offset(heat%form, heat%value, heat%w) - leverage(heat%form, heat%w) * s%ln_rho_end
    if (heat%form == N_STAR) out(:, LN_R_RAD) = s%efolds &
                                                - wanted(pivot_goal(instant(heat%P_star), s), s%ln_eps1, s%ln_V)
    out(:, LN_R_REH) = out(:, LN_R_RAD) + s%ln_rho_end / 4
    out(:, DERIVED) = nan
    if (has(w%block, LN_M4)) out(:, DERIVED) = parameters(:, size(parameters, 2))
    if (heat%form == RHO_FRACTION) return
    spare_status = status
    call solve_again(instant(heat%P_star), spare_status)
    out(:, LN_RHO_REH_MAX) = merge(s%ln_rho_end, nan, spare_status == OK)

  contains

    !> The path is kept, unless the reheating changes a derived parameter.
    subroutine solve_again(other, outcome)
      type(reheating), intent(in) :: other
      integer, intent(inout) :: outcome(lanes)
      if (has(w%block, LN_M4)) then
        call solve(w, parameters, other, s, outcome, given_end)
      else
        call find_pivot(w, other, s, outcome)
      end if
    end subroutine solve_again

  end subroutine predict_block

  !> ln rho_end when reheating is instantaneous.
  subroutine highest_reheating(w, parameters, P_star, ln_rho, status, given_end)
    type(workspace), intent(inout) :: w
    real(wp), intent(inout) :: parameters(:, :)
    real(wp), intent(in) :: P_star(lanes)
    real(wp), intent(out) :: ln_rho(lanes)
    integer, intent(inout) :: status(lanes)
    real(wp), intent(in), optional :: given_end(lanes)
    type(solution) :: s

    call solve(w, parameters, instant(P_star), s, status, given_end)
    ln_rho = s%ln_rho_end
  end subroutine highest_reheating

  !> Where M**4 is a function of the parameters, a secant iteration finds the one that gives P_star.
  subroutine solve(w, parameters, heat, s, status, given_end)
    type(workspace), intent(inout) :: w
    real(wp), intent(inout) :: parameters(:, :)
    type(reheating), intent(in) :: heat
    type(solution), intent(out) :: s
    integer, intent(inout) :: status(lanes)
    real(wp), intent(in), optional :: given_end(lanes)
    real(wp), dimension(lanes) :: mismatch, previous, step
    logical :: active(lanes)
    integer :: round

    call flag(status, .not. heat%P_star > 0, BAD_INPUT)
    if (has(w%block, LN_M4)) call guess_derived(w%block, parameters)
    active = .true.
    step = 0.1_wp
    do round = 1, 30
      call find_end(w, parameters, heat%P_star, s, status, given_end)
      call find_pivot(w, heat, s, status)
      if (.not. has(w%block, LN_M4)) return
      mismatch = get(w%block, LN_M4) - (log(3.0_wp) + s%ln_amplitude + s%ln_eps1 - s%ln_V)
      active = active .and. status == OK .and. .not. abs(mismatch) < 1e-10_wp
      if (.not. any(active)) return
      call improve_derived(parameters, mismatch, active, round == 1, previous, step)
    end do
    call flag(status, active, UNRESOLVED)
  end subroutine solve

  !> Fill in the last parameter, which the amplitude fixes, with the declaration's guess.
  subroutine guess_derived(m, parameters)
    type(machine), intent(inout) :: m
    real(wp), intent(inout) :: parameters(:, :)

    parameters(:, size(parameters, 2)) = 1
    m%r(:, :size(parameters, 2)) = parameters
    call run(m, SETUP)
    parameters(:, size(parameters, 2)) = get(m, DERIVED_GUESS)
  end subroutine guess_derived

  !> One secant step in its logarithm, from the `mismatch` of ln M**4. The `first` is the `step` that is passed in.
  pure subroutine improve_derived(parameters, mismatch, active, first, previous, step)
    real(wp), intent(inout) :: parameters(:, :), previous(lanes), step(lanes)
    real(wp), intent(in) :: mismatch(lanes)
    logical, intent(in) :: active(lanes), first

    if (.not. first) step = max(-2.0_wp, min(2.0_wp, step * mismatch / (previous - mismatch)))
    previous = mismatch
    parameters(:, size(parameters, 2)) = parameters(:, size(parameters, 2)) * exp(merge(step, 0.0_wp, active))
  end subroutine improve_derived

  !> Lay the path from the end of inflation back to the start of the branch.
  subroutine find_end(w, parameters, P_star, s, status, given_end)
    type(workspace), intent(inout) :: w
    real(wp), intent(in) :: parameters(:, :), P_star(lanes)
    type(solution), intent(inout) :: s
    integer, intent(inout) :: status(lanes)
    real(wp), intent(in), optional :: given_end(lanes)
    type(branch) :: b
    real(wp) :: u(lanes), eps1_end(lanes)
    logical :: chosen

    call set_parameters(w%block, parameters, status)
    chosen = present(given_end) .or. has(w%block, FIXED_END)
    if (chosen) then
      if (has(w%block, FIXED_END)) u = get(w%block, FIXED_END)
      if (present(given_end)) u = given_end
      u = to_variable(w%block, u)
      s%stated_end = u
      call find_branch(w, .true., b, status, through=u)
    else
      call find_branch(w, .true., b, status)
      u = b%last
      s%stated_end = u
    end if
    s%jumps = b%jumps
    call shadow_failures(w%block, status, u, b%first)
    call begin_path(w%block, s%path, u, b%first, spread(1.0_wp, 1, lanes))
    s%here = s%path%start
    call run_at(w%block, FLOW, u)
    eps1_end = 1
    if (chosen) then
      eps1_end = s%here%eps1
      call flag(status, .not. s%path%length > 0, TOO_FEW_EFOLDS)
      call flag(status, .not. eps1_end > 0, UNRESOLVED)
    else
      call check_end(w, u, status)
    end if
    call flag(status, .not. finite(s%here%ln_V), NONPOSITIVE_POTENTIAL)
    call flag(status, .not. (s%here%pace > 0 .and. eps1_end < 1.001_wp), NO_INFLATION)
    s%ln_frame = get(w%block, LN_OMEGA4)
    s%ln_end = s%here%ln_V + log(9 / (3 - eps1_end))
    s%ln_amplitude = log(8 * pi**2 * P_star)
  end subroutine find_end

  !> A search for eps1 = 1 that finds none stops at a limit, which this turns into a status. FLOW has been
  !> run at the result, `u`.
  pure subroutine check_end(w, u, status)
    type(workspace), intent(in) :: w
    real(wp), intent(in) :: u(lanes)
    integer, intent(inout) :: status(lanes)
    real(wp) :: excess(lanes), allowed(lanes)

    excess = get(w%block, EPS1) - 1
    if (w%block%model%search == DECLARED) then
      allowed = 1e-5_wp + 8 * epsilon(u) * abs(u * get(w%block, BEND))
      allowed = merge(allowed, 1e-3_wp, allowed < 1e-3_wp)
      call flag(status, excess < -allowed, NO_END)
      call flag(status, .not. excess < allowed, NO_INFLATION)
    else
      call flag(status, .not. abs(excess) < 1e-3_wp, UNRESOLVED)  ! the scan saw a crossing
    end if
  end subroutine check_end

  !> The reheating equation, once `find_end` has filled `s`.
  pure type(goal) function pivot_goal(heat, s) result(g)
    type(reheating), intent(in) :: heat
    type(solution), intent(in) :: s
    real(wp) :: kappa(lanes)

    kappa = leverage(heat%form, heat%w)
    g%constant = offset(heat%form, heat%value, heat%w) - N0 + (s%ln_amplitude - s%ln_end) / 4 &
                 - kappa * (s%ln_amplitude + s%ln_end + s%ln_frame)
    g%per_ln_eps1 = 0.25_wp - kappa
    g%per_ln_V = 0.25_wp + kappa
    if (heat%form == N_STAR) g = goal(heat%value, 0.0_wp, 0.0_wp)
  end function pivot_goal

  subroutine find_pivot(w, heat, s, status)
    type(workspace), intent(inout) :: w
    type(reheating), intent(in) :: heat
    type(solution), intent(inout) :: s
    integer, intent(inout) :: status(lanes)
    type(goal) :: g
    real(wp) :: blur(lanes)
    logical :: marched(lanes)

    g = pivot_goal(heat, s)
    marched = status == OK
    call march(w%block, s%path, g, s%here, s%u, status)
    call run_at(w%block, FLOW, s%u)
    s%V = get(w%block, POTENTIAL)
    s%ln_V = get(w%block, LN_V)
    s%eps1 = get(w%block, EPS1)
    s%eps2 = get(w%block, EPS2)
    s%eps3 = get(w%block, EPS3)
    s%ln_eps1 = log(s%eps1)
    s%efolds = wanted(g, s%ln_eps1, s%ln_V)
    s%ln_rho_end = s%ln_amplitude + s%ln_eps1 + (s%ln_end - s%ln_V) + s%ln_frame
    ! How far one rounding error of the variable moves ln eps1 or ln V.
    blur = epsilon(blur) * abs(s%u * get(w%block, RATE)) * max(abs(s%eps2), 2 * s%eps1)
    if (has(w%block, NOISE)) call check_noise(w, s%u, marched, status)
    call flag(status, s%jumps(:, 1) < max(s%u, s%path%origin) .and. s%jumps(:, 2) > min(s%u, s%path%origin), JUMP)
    call flag(status, blur > 1e-3_wp .and. fast_roll(s%eps1, s%eps2), NO_SLOW_ROLL)
    call flag(status, .not. (blur <= 1e-3_wp .and. s%eps1 < 1.001_wp), UNRESOLVED)
  end subroutine find_pivot

  !> A formula that cancels loses more digits than the rounding of `u` explains. That spoils a solution, and
  !> can fake the hilltop on which a march has stopped.
  pure subroutine check_noise(w, u, marched, status)
    type(workspace), intent(in) :: w
    real(wp), intent(in) :: u(lanes)
    logical, intent(in) :: marched(lanes)
    integer, intent(inout) :: status(lanes)
    real(wp) :: error(lanes), explained(lanes), harmless(lanes)

    error = get(w%block, NOISE)
    explained = epsilon(u) * abs(u * get(w%block, BEND))
    harmless = merge(roughest, 1e-4_wp, status == NO_SLOW_ROLL)  ! more is enough to stall a march
    where (marched .and. error > harmless .and. error > 1e4_wp * explained) status = UNRESOLVED
    call flag(status, error > 1e-4_wp .and. .not. fast_roll(get(w%block, EPS1), get(w%block, EPS2)), UNRESOLVED)
  end subroutine check_noise

end module aspic_pivot
