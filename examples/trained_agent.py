"""Train two Q-learners against each other through PettingZoo, then see how exploitable they are.

Self-play returns can look settled while a best response still wins easily. `evaluate` tells.
"""

from collections import defaultdict

import numpy as np

import markovgames as mg

game = mg.games.intrusion(horizon=5)


def train(env, episodes, rng):
    """Independent Q-learning, which sees nothing but the PettingZoo interface."""
    q = {a: defaultdict(lambda a=a: np.zeros(env.action_space(a).n)) for a in env.possible_agents}

    def worth(agent, observation):
        return q[agent][tuple(observation["observation"])]

    def greedy(agent, observation):
        return np.where(observation["action_mask"], worth(agent, observation), -np.inf).argmax()

    def explore(agent, observation):
        legal = np.flatnonzero(observation["action_mask"])
        return rng.choice(legal) if rng.random() < 0.2 else greedy(agent, observation)

    for episode in range(episodes):
        seen, _ = env.reset(seed=episode)
        while env.agents:
            actions = {agent: explore(agent, seen[agent]) for agent in env.agents}
            after, rewards, ended, _, _ = env.step(actions)
            for agent, action in actions.items():
                best = worth(agent, after[agent])[greedy(agent, after[agent])]
                target = rewards[agent] + (0 if ended[agent] else best)
                own = worth(agent, seen[agent])
                own[action] += 0.1 * (target - own[action])
            seen = after
    return greedy


if __name__ == "__main__":
    env = mg.to_pettingzoo(game)
    agents = env.policy(train(env, episodes=1500, rng=np.random.default_rng(0)))

    report = mg.evaluate(game, agents)
    print("Trained:", report)
    print("Solved: ", mg.evaluate(game, mg.solve(game)))

    mg.Policy.from_function(agents, game).save("trained_agent.csv")
    report.best_responses[report.gains.max(axis=1).argmax()].save("best_attack.csv")
    mg.plots.exploitability(report).savefig("trained_agent.png")
    print("Saved trained_agent.csv, best_attack.csv and trained_agent.png")
