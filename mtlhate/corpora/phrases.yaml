# Made-up sentences, written and labelled by a language model. Each {slot} is filled with one of its words.
# Attacks aim at "you", at somebody unnamed or at invented groups. Real groups occur only in harmless sentences.
words:
  I_will: [I will, "I'll", "I'm going to", "I'm gonna", I am going to, we will, "we'll", "we're going to", I swear I will, I will personally, "I'm about to"]
  I_want: [I want to, I would love to, "I can't wait to", "I'd like to", I should just, I am ready to]
  victim: [you, you, you, him, her, you all, your family, you and your friends, that guy, that woman, every one of you, the Vorlings, those Zerbians]
  they: [you, he, she, they, people like you, that guy, the mayor, whoever wrote this, all of you, the Vorlings, these Zerbians]
  harm: [kill, kill, hurt, shoot, stab, strangle, murder, punch, choke, slap, drown, poison, hang, torture, cripple, attack, beat up, slaughter, execute]
  harmed: [killed, shot, hanged, beaten, murdered, stabbed, executed, run over, set on fire, tortured, drowned, wiped out, put down, strung up]
  injure: [break, smash, crack, cut off, rip off, bash in, crush, snap, kick in, blow off, slit, tear out]
  body: [neck, arms, legs, head, face, teeth, skull, jaw, nose, throat, fingers, bones]
  your: [your, your, his, her, their]
  weapon: [gun, knife, bat, rifle, hammer, bomb, brick, crowbar]
  place: [house, home, school, office, car, shop, flat, door, street]
  wreck: [burn down, blow up, bomb, shoot up, set fire to, torch]
  when: [tonight, tomorrow, soon, next time, after school, one day, on Friday, when I get back, before long, this weekend, later]
  trigger: [you do that again, you come back here, you tell anyone, I see you, "you don't stop", you delete my post, you ask me, you show up, you keep talking]
  die: [die, drop dead, get cancer, die slowly, get hit by a bus, choke, burn in hell, rot, suffer, get shot, never wake up, bleed]
  you_are: [you are, "you're", you are, ur, he is, "she's", this guy is, that woman is, your mother is, the author is, you really are]
  such: [a, a, such a, a total, a real, just a, nothing but a, one big, the biggest]
  fool: [loser, fool, jerk, clown, moron, creep, coward, freak, pig, failure, joke, dimwit, halfwit, parasite, scumbag, disgrace, lowlife, weirdo, hypocrite, fraud, worm, rat, slob, nobody, dumbass, douchebag, twit, piece of trash, waste of oxygen]
  stupid: [stupid, dumb, ugly, worthless, useless, pathetic, disgusting, brainless, ignorant, incompetent, repulsive, vile, fat and lazy, thick, hideous, idiotic, clueless, spineless, revolting, braindead]
  idiots: [idiots, morons, losers, imbeciles, clowns, fools, cretins, scum, cowards, trash]
  go_away: [shut up, get lost, go away, shut your mouth, get a life, go to hell, screw you, piss off, grow a brain, shut your face]
  star: [star, genius, good friend, legend, hero, great teacher, natural, lifesaver, sweetheart, beginner, professional, quick learner, new member, night owl]
  fine: [kind, clever, right, late, welcome, brilliant, mistaken, brave, funny, tired, early, generous, patient, wrong about that, busy, talented, next in line, not alone]
  help: [call, help, visit, thank, miss, meet, feed, pay, text, invite, drive, find, surprise, protect, hug, teach, see, remind, support]
  helped: [thanked, promoted, invited, paid, heard, elected, rewarded, informed, protected, vaccinated, interviewed, proud]
  thrive: [get well, win, have fun, sleep well, get the job, enjoy it, recover, come back, pass, find it, feel better, stay safe]
  gift: [cake, present, ladder, book, bottle of wine, pizza, spare key, toolbox]
  mend: [paint, clean, fix, decorate, photograph, tidy, look after, measure]
  chore: [heat, deadline, commute, homework, headache, suspense, workout, waiting, back pain, hay fever]
  program: [process, server, job, thread, engine, lights, task, session, weeds, connection]
  game: [chess, tennis, cards, the quiz, darts, Scrabble, the next race, table football]
  thing: [film, printer, weather, update, soup, traffic, ending, software, queue, hotel, rule, song]
  bad: [awful, terrible, boring, broken, useless, disappointing, too slow, a mess, the worst, horrible]
  identity: [gay, lesbian, bisexual, transgender, trans, queer, homosexual, LGBT, LGBTQ, nonbinary, straight, heterosexual, black, white, Asian, African, African American, Arab, Mexican, Latino, Latina, Hispanic, Indian, Chinese, Pakistani, Roma, Middle Eastern, Muslim, Jewish, Christian, Catholic, Hindu, Sikh, Buddhist, atheist, deaf, blind, disabled, autistic, paralyzed, elderly, immigrant, female, male]
  person: [man, woman, friend, colleague, neighbour, cousin, student, doctor, writer, couple, teenager, coach, singer, roommate]
  people: [people, men, women, families, friends, students, artists, voters, kids, folks, parents, athletes]
  relative: [my sister, my best friend, our teacher, his dad, her partner, my son, the new manager, my grandmother, one of the actors]
  did: [moved in next door, won the prize, wrote a book, joined our team, opened a cafe, ran the marathon, came to dinner, gave a talk, helped me move, got married]
  good: [welcome here, part of our town, doing great work, valued, equal under the law, some of my closest friends, loved, an inspiration]

threat:
  - "{I_will} {harm} {victim}"
  - "{I_will} {harm} {victim} {when}"
  - "{I_will} find {victim} and {harm} {victim}"
  - "{I_will} hunt {victim} down"
  - "{I_will} {injure} {your} {body}"
  - "{I_will} {wreck} {your} {place}"
  - "{I_will} come to {your} {place} with a {weapon}"
  - "{I_will} put {victim} in the hospital"
  - "{I_will} make {victim} {die}"
  - "{I_will} end {your} life {when}"
  - "{I_will} have {victim} {harmed}"
  - "{I_will} beat {victim} to death"
  - "{I_will} bury {victim} where nobody will look"
  - "{I_will} take a {weapon} to {your} {body}"
  - "{I_will} make {victim} regret being born"
  - "{I_want} {harm} {victim}"
  - "{I_want} {injure} {your} {body}"
  - "{I_want} watch {victim} {die}"
  - "if {trigger}, {I_will} {harm} you"
  - "if {trigger} you are dead"
  - "if {trigger} you will get {harmed}"
  - "if {trigger}, you won't live to tell about it"
  - "{I_will} {injure} your {body} if {trigger}"
  - "stop it or {I_will} {harm} {victim}"
  - "{they} should be {harmed}"
  - "{they} will be {harmed} {when}"
  - "{they} ought to get {harmed} for this"
  - "{they} will die {when}, I promise"
  - "{they} better sleep with one eye open"
  - "{they} should just {die}"
  - "you deserve to {die}"
  - "you deserve to be {harmed}"
  - "somebody needs to {harm} {victim}"
  - "let's go and {harm} {victim}"
  - "time to {wreck} {your} {place}"
  - "I hope you {die}"
  - "I hope {victim} can {die} {when}"
  - "I hope someone will {harm} {victim}"
  - "why don't you {die}"
  - "go and {harm} yourself"
  - "do everyone a favour and {die}"
  - "I have a {weapon} and I know where your {place} is"
  - "I know where you live, and I'm bringing my {weapon}"
  - "there's a {weapon} with {your} name on it"
  - "{your} days are numbered, wait until {when}"
  - "say goodbye to {your} {body}"
  - "you're a dead man {when}"
  - "you won't be safe at your {place} any more"
  - "death to {victim}"
insult:
  - "{you_are} {such} {fool}"
  - "{you_are} {stupid}"
  - "{you_are} so {stupid} it hurts"
  - "{you_are} {stupid} and {stupid}"
  - "{you_are} a {stupid} {fool}"
  - "{you_are} too {stupid} to understand"
  - "{you_are} the most {stupid} person I have ever met"
  - "{you_are} an idiot and {such} {fool}"
  - "you {stupid} {fool}"
  - "what a {stupid} {fool}"
  - "{go_away}, {fool}"
  - "{go_away} you {stupid} {fool}"
  - "nobody cares what you think, {fool}"
  - "no one will ever love {such} {fool} like you"
  - "everyone hates you because you are {stupid}"
  - "how can anyone be as {stupid} as you"
  - "are you really that {stupid}?"
  - "you look like a {stupid} {fool}"
  - "you have the brain of a {fool}"
  - "it takes {such} {fool} to believe that"
  - "stop being {such} {fool}"
  - "you people are {idiots}"
  - "what a bunch of {stupid} {idiots}"
  - "this place is run by {idiots} like you"
  - "learn to read, {fool}"
  - "you make me sick, you {fool}"
  - "your family must be ashamed of {such} {fool}"
  - "imagine being this {stupid}"
harmless:
  - "{I_will} {help} {victim}"
  - "{I_will} {help} {victim} {when}"
  - "{I_will} come to {your} {place} with a {gift}"
  - "{I_will} {mend} {your} {place}"
  - "{I_will} kill the {program} {when}"
  - "{I_will} beat {victim} at {game}"
  - "{I_will} shoot {victim} an email {when}"
  - "{I_will} take {victim} to the hospital"
  - "{I_will} hang {your} coat by the door"
  - "{I_will} break the news to {victim}"
  - "{I_want} {help} {victim}"
  - "{I_want} watch {victim} {thrive}"
  - "if {trigger}, {I_will} {help} you"
  - "if {trigger} you will get a {gift}"
  - "{they} should be {helped}"
  - "{they} will be {helped} {when}"
  - "you deserve to {thrive}"
  - "somebody needs to {help} {victim}"
  - "let's go and {help} {victim}"
  - "I hope you {thrive}"
  - "I have a {gift} for you, which {place} is yours?"
  - "the {chore} is killing me"
  - "I could die for a {gift} right now"
  - "my phone will be dead {when}"
  - "be careful not to hurt {your} {body}"
  - "he fell off a ladder and hurt his {body}"
  - "police say a man was {harmed} near his {place}"
  - "in the {thing} review it says that the king gets {harmed}"
  - "nobody deserves to be {harmed}"
  - "I would never {harm} {victim}"
  - "they found a {weapon} in the shed"
  - "{you_are} {such} {star}"
  - "{you_are} {fine}"
  - "{you_are} so {fine}, thank you"
  - "{you_are} the most {fine} person I have ever met"
  - "{you_are} not {stupid} at all"
  - "what a {fine} {person}"
  - "you people are {fine}"
  - "I felt like {such} {fool} when I lost my keys"
  - "please don't call anyone {stupid}"
  - "the {thing} is {bad}"
  - "I hate this {thing}"
  - "I disagree with {victim} about the {thing}"
  - "shut the {place} window, please"
identity:
  - "{relative} is {identity}"
  - "{relative} is {identity} and {did}"
  - "{relative} told us that they are {identity}"
  - "{relative}, who is {identity}, {did}"
  - "my {identity} {person} {did}"
  - "the {identity} {person} from upstairs {did}"
  - "our {identity} {person} is very {fine}"
  - "a group of {identity} {people} {did}"
  - "{identity} {people} are {good}"
  - "{identity} and {identity} {people} are {good}"
  - "many {identity} {people} live in this city"
  - "speaking as one {identity} {person}, I liked the {thing}"
  - "I grew up {identity} in a small town"
  - "yes I'm {identity}, and {I_will} {help} you {when}"
  - "we're {identity} and happy"
  - "so glad that I came out as {identity}"
  - "did you know that {relative} is {identity}?"
  - "any other {identity} {people} here?"
  - "looking for books by {identity} {people}"
  - "the festival celebrates {identity} {people}"
  - "I stand with {identity} {people}"
  - "thank you to all the {identity} {people} who came"
  - "a history of {identity} {people} in film"
  - "happy birthday to my favourite {identity} {person}"
  - "the study followed 200 {identity} {people}"
  - "my {identity} {person} thinks the {thing} is {bad}"
  - "she was the first {identity} {person} who {did}"
