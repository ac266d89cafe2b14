!> Runs one task on any number of points, in blocks spread over threads.
module aspic_tasks
  use aspic_branch, only: branch, workspace, field_at, find_branch, list_branches, set_parameters, to_variable
  use aspic_kinds, only: wp, lanes, finite, nan
  use aspic_machine, only: get, has, run_at, start_machine, stop_machine
  use aspic_model, only: model, D2V, DECLARED, DV, EPS1, EPS2, EPS3, FLOW, HUMP, LN_M4, POTENTIAL, SLOPES
  use aspic_motion, only: count_efolds, follow
  use aspic_pivot, only: check_end, highest_reheating, predict_block, DERIVED
  use aspic_reheating, only: reheating, N_STAR, RHO_FRACTION
  use aspic_status, only: flag, BAD_INPUT, OK
  implicit none (type, external)
  private
  public :: run_task, HIGHEST, FLOW_AT, EFOLDS_BETWEEN, EFOLDS_BEYOND, TRAJECTORY, ENDING_BRANCH
  public :: ANY_BRANCH, LIST_ENDING, LIST_ANY

  !> Tasks up to N_STAR predict, in that form of reheating. The inputs are the parameters, then:
  !>
  !>     a form of reheating     P_star, value, w, a floor, x_end if given  -> a prediction
  !>     HIGHEST                 P_star, and x_end if given                 -> ln rho_reh_max
  !>     FLOW_AT                 x                                          -> V, V', V'', eps1, eps2, eps3
  !>     EFOLDS_BETWEEN          x, x_end                                   -> N
  !>     EFOLDS_BEYOND           the same, but x may be off the branch      -> N
  !>     TRAJECTORY              N, x                                       -> x
  !>     ENDING_ or ANY_BRANCH   a point of it, if given                    -> x_first, x_last, a declared hump
  !>     LIST_ENDING or _ANY     a point to look around, if given           -> a point of each branch
  !>
  !> Only RHO_FRACTION has a floor. The first two leave out a derived parameter.
  !> The order is that of Task in pyaspic/engine.py.
  enum, bind(c)
    enumerator :: HIGHEST = N_STAR + 1, FLOW_AT, EFOLDS_BETWEEN, EFOLDS_BEYOND, TRAJECTORY, ENDING_BRANCH
    enumerator :: ANY_BRANCH, LIST_ENDING, LIST_ANY
  end enum

contains

  !> Points are rows. One that fails has NaN in all its outputs.
  subroutine run_task(program, task, inputs, outputs, status, threads)
    type(model), intent(in) :: program
    integer, intent(in) :: task, threads
    real(wp), intent(in) :: inputs(:, :)
    real(wp), intent(inout) :: outputs(:, :)
    integer, intent(out) :: status(:)

    ! One thread keeps out of OpenMP altogether, whose pool does not survive a fork. So does a small
    ! batch, after which idle threads would spin for longer than it took, in the way of the caller's BLAS.
    if (threads > 1 .and. size(status) > 128 * lanes) then
      !$omp parallel num_threads(threads)
      call share_blocks(program, task, inputs, outputs, status)
      !$omp end parallel
    else
      call share_blocks(program, task, inputs, outputs, status)
    end if
  end subroutine run_task

  subroutine share_blocks(program, task, inputs, outputs, status)
    type(model), intent(in) :: program
    integer, intent(in) :: task
    real(wp), intent(in) :: inputs(:, :)
    real(wp), intent(inout) :: outputs(:, :)
    integer, intent(inout) :: status(:)
    type(workspace) :: w
    real(wp) :: given(lanes, size(inputs, 2)), found(lanes, max(DERIVED, size(outputs, 2)))
    integer :: outcome(lanes), start, last, k

    call start_machine(w%block, program)
    if (program%search /= DECLARED) call start_machine(w%grid, program)
    !$omp do schedule(dynamic, 4)
    do start = 1, size(status), lanes
      last = min(size(status), start + lanes - 1)
      w%points = last - start + 1
      do k = 1, size(inputs, 2)
        given(:, k) = inputs(last, k)
        given(:w%points, k) = inputs(start:last, k)
      end do
      call run_block(w, task, given, found, outcome)
      status(start:last) = outcome(:w%points)
      do k = 1, size(outputs, 2)
        found(:, k) = merge(found(:, k), nan, outcome == OK)
        outputs(start:last, k) = found(:w%points, k)
      end do
    end do
    !$omp end do nowait
    call stop_machine(w%block)
    if (program%search /= DECLARED) call stop_machine(w%grid)
  end subroutine share_blocks

  subroutine run_block(w, task, given, found, status)
    type(workspace), intent(inout) :: w
    integer, intent(in) :: task
    real(wp), contiguous, intent(in) :: given(:, :)
    real(wp), contiguous, intent(out) :: found(:, :)
    integer, intent(out) :: status(lanes)
    real(wp) :: parameters(lanes, w%block%model%parameters)
    integer :: n, k

    n = size(parameters, 2)
    if (task <= HIGHEST .and. has(w%block, LN_M4)) n = n - 1
    parameters(:, :n) = given(:, :n)
    status = OK
    do k = 1, merge(size(given, 2), n, task <= HIGHEST)
      call flag(status, .not. finite(given(:, k)), BAD_INPUT)
    end do
    if (task <= HIGHEST) then
      call solve_reheating(w, task, parameters, given(:, n + 1:), found, status)
    else
      call set_parameters(w%block, parameters, status)
      call describe(w, task, given(:, n + 1:), found, status)
    end if
  end subroutine run_block

  subroutine solve_reheating(w, task, parameters, given, found, status)
    type(workspace), intent(inout) :: w
    integer, intent(in) :: task
    real(wp), intent(inout) :: parameters(:, :)
    real(wp), contiguous, intent(in) :: given(:, :)
    real(wp), intent(out) :: found(lanes, DERIVED)
    integer, intent(inout) :: status(lanes)
    type(reheating) :: heat
    integer :: n

    if (task == HIGHEST) then
      if (size(given, 2) == 1) call highest_reheating(w, parameters, given(:, 1), found(:, 1), status)
      if (size(given, 2) == 2) call highest_reheating(w, parameters, given(:, 1), found(:, 1), status, given(:, 2))
    else
      heat = reheating(task, given(:, 2), given(:, 3), given(:, 1))
      n = merge(4, 3, task == RHO_FRACTION)
      if (task == RHO_FRACTION) heat%floor = given(:, 4)
      if (size(given, 2) == n) call predict_block(w, parameters, heat, found, status)
      if (size(given, 2) > n) call predict_block(w, parameters, heat, found, status, given(:, n + 1))
    end if
  end subroutine solve_reheating

  subroutine describe(w, task, given, found, status)
    type(workspace), intent(inout) :: w
    integer, intent(in) :: task
    real(wp), contiguous, intent(in) :: given(:, :)
    real(wp), contiguous, intent(out) :: found(:, :)
    integer, intent(inout) :: status(lanes)
    type(branch) :: b
    real(wp) :: u(lanes)
    integer :: k

    select case (task)
    case (FLOW_AT)
      status = OK  ! the formulas mean something outside the valid range too
      u = to_variable(w%block, given(:, 1))
      call run_at(w%block, SLOPES, u)
      call run_at(w%block, FLOW, u)
      found(:, :6) = w%block%r(:, w%block%model%place([POTENTIAL, DV, D2V, EPS1, EPS2, EPS3]))
    case (EFOLDS_BETWEEN, EFOLDS_BEYOND)
      call count_efolds(w, given(:, 1), given(:, 2), task == EFOLDS_BETWEEN, found(:, 1), status)
    case (TRAJECTORY)
      call flag(status, .not. finite(given(:, 1)), BAD_INPUT)
      call follow(w, given(:, 1), given(:, 2), found(:, 1), status)
    case (ENDING_BRANCH, ANY_BRANCH)
      if (size(given, 2) == 0) then
        call find_branch(w, task == ENDING_BRANCH, b, status)
      else
        u = to_variable(w%block, given(:, 1))
        call find_branch(w, .false., b, status, through=u)
      end if
      call run_at(w%block, FLOW, b%last)
      if (task == ENDING_BRANCH) call check_end(w, b%last, status)
      found(:, 1) = field_at(w%block, b%first)
      found(:, 2) = field_at(w%block, b%last)
      if (has(w%block, HUMP)) found(:, 3) = field_at(w%block, get(w%block, HUMP))
    case default
      if (size(given, 2) == 0) call list_branches(w, task == LIST_ENDING, found)
      if (size(given, 2) == 1) call list_branches(w, task == LIST_ENDING, found, to_variable(w%block, given(:, 1)))
      do k = 1, size(found, 2)
        found(:, k) = field_at(w%block, found(:, k))
      end do
    end select
  end subroutine describe

end module aspic_tasks
