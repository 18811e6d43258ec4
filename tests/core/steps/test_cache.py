from ipyhlo.steps.cache import Cache


def test_the_least_recently_used_go_once_the_weight_is_past_the_limit():
    cache = Cache(limit=6, weigh=len)
    for key in "abc":
        cache.put(key, key * 2)
    cache.get("a")
    cache.put("d", "ddd")
    assert [cache.get(key) for key in "abcd"] == ["aa", None, None, "ddd"]


def test_a_value_that_is_replaced_no_longer_weighs():
    cache = Cache(limit=4, weigh=len)
    for key in "abbb":
        cache.put(key, key * 2)
    assert cache.get("a") == "aa"


def test_the_latest_stay_whatever_they_weigh():
    cache = Cache(limit=1, weigh=len, least=2)
    for key in "abc":
        cache.put(key, key * 9)
    assert [cache.get(key) is not None for key in "abc"] == [False, True, True]
