"""Every fit gives its usual answer in a user's threads and processes, and after Ctrl-C."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from every_fit import FITS, predictions, rows_for
from fresh_process import run
from joblib import Parallel, delayed, parallel_config
from joblib.externals.loky import get_reusable_executor
from oracles import assert_close
from sklearn.base import BaseEstimator, clone
from threadpoolctl import threadpool_info

each_fit = pytest.mark.parametrize("name", FITS)
alone = cache(predictions)
# Threads may add up the rows in another order, which an iteration can amplify.
ROUNDING = 1e-7


@each_fit
def test_concurrent_fits(name):
    seeds = [0, 1, 0, 1]
    expected = [alone(name, seed) for seed in seeds]
    before = threadpool_info()
    with ThreadPoolExecutor(len(seeds)) as pool:
        found = list(pool.map(predictions, [name] * len(seeds), seeds))
    assert_close(found, expected, ROUNDING)
    assert threadpool_info() == before


@each_fit
def test_one_model_serves_many_threads_and_survives_a_pickle(name):
    X, y = rows_for(name)
    model = FITS[name](X, y)
    copy = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda fitted: fitted.predict(X[:50]), [model, copy] * 4):
            assert_close(found, alone(name, 0), ROUNDING)


def test_joblib_workers_fit_read_only_maps_and_send_the_models_back():
    models = {name: fit(*rows_for(name)) for name, fit in FITS.items() if name != "GLM"}
    names = [name for name, model in models.items() if isinstance(model, BaseEstimator)]
    with parallel_config("loky", max_nbytes=1000):
        fitted = Parallel(2)(delayed(clone(models[name]).fit)(*rows_for(name)) for name in names)
    get_reusable_executor().shutdown()
    for name, model in zip(names, fitted, strict=True):
        assert_close(model.predict(rows_for(name)[0][:50]), alone(name, 0), ROUNDING)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fit_fork_and_fit_again():
    script = f"""
        import os, signal, fastreg as fr
        from every_fit import FITS, predictions
        from oracles import assert_close
        fr.set_num_threads(2)
        expected = {{name: predictions(name) for name in FITS}}
        if not os.fork():
            signal.alarm(250)
            for name in FITS:
                assert_close(predictions(name), expected[name], {ROUNDING})
        else:
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(script) == "0"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_at_any_point_gets_through_and_spoils_nothing():
    script = f"""
        import random, signal, time
        from every_fit import FITS, rows_for
        from oracles import assert_close
        from threadpoolctl import threadpool_info
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        before = threadpool_info()
        for name, fit in FITS.items():
            X, y = rows_for(name)
            expected = fit(X, y).predict(X[:50])
            stopped = 0
            for _ in range(4):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 1e-2))
                    while signal.getitimer(signal.ITIMER_REAL)[0]:
                        fit(X, y)
                    time.sleep(0.5)
                except KeyboardInterrupt:
                    stopped += 1
            # Python itself drops an interrupt that lands in a destructor.
            assert stopped >= 3, name
            assert_close(fit(X, y).predict(X[:50]), expected, {ROUNDING})
        print(all(library in threadpool_info() for library in before))
    """
    assert run(script) == "True"
